"""Host lists such as `gpu[001-064]`, by ClusterShell's rules."""

from collections.abc import Iterable
from functools import lru_cache

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

from gpuctl.model.text import natural_key


def fold(names: Iterable[str]) -> str:
    """The shortest usual spelling of these names. Expanding it gives exactly them."""
    return _fold(frozenset(names))


@lru_cache(maxsize=1024)
def _fold(names: frozenset[str]) -> str:
    if len(names) == 1:
        return next(iter(names))
    return str(NodeSet.fromlist(sorted(names, key=natural_key), resolver=RESOLVER_NOGROUP))
