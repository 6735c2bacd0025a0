"""What nodes say about themselves, through a probe on each."""
