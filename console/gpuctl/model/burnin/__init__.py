"""Burn-in: suites, what they measure, and how that is judged."""
