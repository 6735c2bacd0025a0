"""MIG layouts drawn to scale, and the tables of right-sizing."""
