"""Outputs that somebody saved or pasted, recognised by their content. Nothing in them is contacted."""
