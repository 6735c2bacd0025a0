"""Reaches hosts as the user's own `ssh` would."""
