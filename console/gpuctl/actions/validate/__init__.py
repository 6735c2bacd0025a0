"""Validate: run a suite on nodes, and judge each."""
