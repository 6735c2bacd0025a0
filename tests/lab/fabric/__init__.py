"""Stand-in networks and PCIe trees, fitted to a node's stand-in hardware."""
