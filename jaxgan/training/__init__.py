"""From an experiment to a finished run: `start` prepares, `loop` drives the devices, `recorder` keeps the folder."""
