"""Frozen pretrained networks, for discriminators, loss terms and scores."""
