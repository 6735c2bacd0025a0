"""Who has the GPUs, who waits for them, and what is free."""
