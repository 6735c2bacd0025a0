"""A fixed way in to an SSH server, for a cluster that no ssh config describes."""

from pathlib import Path

from msgspec import Struct


class FixedEndpoint(Struct, frozen=True):
    """One server that answers for every host. The host's name is sent as the user name."""

    address: str
    port: int
    host_key: str
    """The only key accepted, as a line of a `.pub` file."""
    client_key: Path
