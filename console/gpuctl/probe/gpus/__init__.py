"""Keeps the GPUs in view, whatever NVML does."""
