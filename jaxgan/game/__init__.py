"""The pure core: players, terms, phases, the state and one train step. No I/O."""
