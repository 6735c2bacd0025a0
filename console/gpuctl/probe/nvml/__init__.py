"""Calls into NVML. They have no timeout, so all of this runs in a child process."""
