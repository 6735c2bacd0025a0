"""Which of a hundred words are in a text, for the cost of searching for a few."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_BITS = 20


def _hashes(data: bytes) -> NDArray[np.uint32]:
    """Of each four bytes in turn."""
    return (np.frombuffer(data, np.uint32, len(data) // 4) * np.uint32(0x9E3779B1)) >> np.uint32(32 - _BITS)


class Words:
    """A text is cut into fours. A word can be in it only if its own fours are, cut at one of four offsets."""

    def __init__(self, words: Iterable[str]) -> None:
        unique = sorted(set(words))
        self._short = [word for word in unique if len(word) < 7]  # Some cut leaves it no whole four.
        self._long = [word for word in unique if len(word) >= 7]
        cuts = [_hashes(word.encode()[offset:]) for word in self._long for offset in range(4)]
        self._fours = np.concatenate(cuts)
        self._starts = np.cumsum([0, *map(len, cuts[:-1])])

    def within(self, text: str) -> set[str]:
        met = np.zeros(1 << _BITS, np.bool_)
        met[_hashes(text.encode())] = True
        may_be = np.logical_and.reduceat(met[self._fours], self._starts).reshape(-1, 4).any(axis=1)
        return {
            word
            for word in (*self._short, *(self._long[at] for at in np.flatnonzero(may_be)))
            if word in text
        }
