"""The pure core, with no I/O. Read `step`, which calls `objective`, which runs the `forward_pass` and the terms."""
