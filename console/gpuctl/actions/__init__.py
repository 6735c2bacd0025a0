"""Plans, their checks, and the executor that carries them out."""
