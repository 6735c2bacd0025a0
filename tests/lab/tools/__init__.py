"""Stand-ins for the programs that change a node. Each is a small client of the process that owns the lab."""
