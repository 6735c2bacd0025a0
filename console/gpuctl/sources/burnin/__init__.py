"""Readers of what benchmarks and diagnostics print. All are pure."""
