"""Losses: their gradients, starting scores and links."""
