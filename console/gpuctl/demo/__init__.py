"""A simulated cluster behind real SSH on loopback."""
