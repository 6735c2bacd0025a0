"""The lab, as pytest fixtures."""
