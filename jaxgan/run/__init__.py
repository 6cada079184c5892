"""Running an experiment: devices, the loop, checkpoints, logs and sampling."""
