"""The tables: one file for each noun."""
