"""Kernel-log lines in, GPU events out."""
