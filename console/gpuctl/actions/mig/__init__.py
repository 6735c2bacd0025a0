"""Giving GPUs a MIG layout."""
