"""An experiment as a tree of settings: changing it, building it, recording it, and comparing its code."""
