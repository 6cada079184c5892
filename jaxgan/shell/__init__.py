"""The outside: experiment files, overrides and the commands."""
