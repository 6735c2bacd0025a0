"""Reading and changing a node: the privileged commands, and the console's end of the runner."""
