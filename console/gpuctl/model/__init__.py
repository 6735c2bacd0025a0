"""Types, units and history. No I/O."""
