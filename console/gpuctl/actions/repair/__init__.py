"""The runbook for a fault: evidence, drain, cure, verify, resume."""
