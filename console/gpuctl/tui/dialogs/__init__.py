"""What opens over the screens."""
