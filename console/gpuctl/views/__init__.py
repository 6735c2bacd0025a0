"""Columns, filters and documents, shared by the screens and the commands."""
