"""Textual widgets that draw what they are handed."""
