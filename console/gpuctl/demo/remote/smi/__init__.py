"""`nvidia-smi`. Like the real one it prints its errors on standard output, and 0 does not mean done."""
