"""The simulated hardware and scheduler. Nothing here does I/O or knows a protocol."""
