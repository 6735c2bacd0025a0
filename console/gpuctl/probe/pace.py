"""How often the costly things are read."""

from typing import NamedTuple


class Pace(NamedTuple):
    beat: float

    @property
    def slow(self) -> float:
        """For health, error counters and idle GPUs: 10 s, or sooner where the user asked for a fast beat."""
        return min(10.0, 5 * self.beat)

    @property
    def cold(self) -> float:
        """For idle GPUs without persistence mode, which take seconds to wake."""
        return 6 * self.slow

    def due(self, elapsed: float, period: float) -> bool:
        """Beats jitter, so the nearest one counts."""
        return elapsed >= period - self.beat / 2
