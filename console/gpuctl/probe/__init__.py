"""Runs on the node, under Python 3.6 or later."""
