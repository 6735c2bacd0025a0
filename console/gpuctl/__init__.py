"""A terminal console for the on-call engineers of GPU clusters. Every module here is internal."""
