"""Readers of InfiniBand's own tools. All but `inspection` are pure."""
