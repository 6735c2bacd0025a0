"""Pure readers of InfiniBand's own tools."""
