"""Scores of generated samples, each with the protocol that gave it."""
