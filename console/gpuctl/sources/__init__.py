"""Readers that turn what a cluster says into the model."""
