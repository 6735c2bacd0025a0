"""MIG geometry: which layouts fit a GPU, where their instances go, and which would serve better."""
