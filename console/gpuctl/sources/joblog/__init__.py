"""Reads what jobs print: their errors, the rank that failed first, and their stacks."""
