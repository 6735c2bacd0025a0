"""What gpuctl keeps on disk."""
