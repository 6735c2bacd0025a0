"""Simulated training jobs. Nothing here imports a rule or a threshold."""
