"""Rules for everything between the GPUs: ports, switches, NVLink and PCIe."""
