"""A trained generator in use: samples, a run as a set of functions, and exports."""
