"""What the console tells the simulator's process: one line of JSON on its standard input."""

from msgspec import Struct

ADDRESS = "127.0.0.1"
DEFAULT_NODES = 128
MAX_NODES = 4096
DEFAULT_SEED = 1


class Order(Struct, frozen=True):
    nodes: int
    seed: int
    scenario: str | None
    age: float
    folder: str
    """The demo's temporary folder, which the simulator removes because it outlives a killed console."""
    operator: str
    host_key: str
    """Private."""
    client_key: str
    """Public."""
