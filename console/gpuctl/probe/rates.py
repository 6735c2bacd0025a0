"""Rates from counters."""

SHORTEST_WINDOW_S = 0.05


class Meter:
    """No rate is given across a wrap, a reset or a missed reading: any number would be a guess."""

    def __init__(self) -> None:
        self._count: "int | None" = None
        self._at = 0.0
        self._rate: "float | None" = None

    def rate(self, count: "int | None", at: float) -> "float | None":
        if count is None or self._count is None or count < self._count:
            self._rate = None
        elif at - self._at < SHORTEST_WINDOW_S:
            return self._rate
        else:
            self._rate = (count - self._count) / (at - self._at)
        self._count, self._at = count, at
        return self._rate
