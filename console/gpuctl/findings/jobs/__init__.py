"""Rules about jobs: hangs, stragglers and waste."""
