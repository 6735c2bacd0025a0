"""What the simulated hosts say over SSH: the probe's frames, and the output of commands."""
