"""An experiment, and the folder that records a run of it."""
