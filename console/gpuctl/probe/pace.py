"""How often the costly things are read."""

from typing import NamedTuple

SLOW_S = 10.0
SLOW_BEATS = 5
COLD_FACTOR = 6


class Pace(NamedTuple):
    beat: float

    @property
    def slow(self) -> float:
        """For health, error counters and idle GPUs. It quickens where the user asked for a fast beat."""
        return min(SLOW_S, SLOW_BEATS * self.beat)

    @property
    def cold(self) -> float:
        """For idle GPUs without persistence mode, which take seconds to wake."""
        return COLD_FACTOR * self.slow

    def due(self, elapsed: float, period: float) -> bool:
        """Beats jitter, so the nearest one counts."""
        return elapsed >= period - self.beat / 2
