"""Tables and page sections about storage, racks, drift and the host."""
