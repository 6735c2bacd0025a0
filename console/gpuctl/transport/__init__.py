"""Commands on a host, and HTTP."""
