"""Rebooting a node, and seeing it come back healthy."""
