"""Many runs, read from their folders' JSON alone: no stored Python runs, and no weights are loaded."""
