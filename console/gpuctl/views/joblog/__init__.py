"""The output of a job, its errors and its stacks."""
