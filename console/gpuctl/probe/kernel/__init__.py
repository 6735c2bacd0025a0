"""The kernel log, from boot and as it grows."""
