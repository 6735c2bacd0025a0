"""Storage, the chassis and the cloud: what surrounds the GPUs."""
