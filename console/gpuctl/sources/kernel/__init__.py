"""Kernel-log lines in, events out."""
