"""Resetting a GPU, and putting back all that had to make way."""
