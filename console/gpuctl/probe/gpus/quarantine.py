"""GPUs whose calls do not return. They are left out, so that the others can be read."""

import time

from gpuctl.probe.gpus.child import Child, Children, StallError
from gpuctl.probe.nvml.device import GpuLostError
from gpuctl.probe.nvml.session import Session
from gpuctl.probe.pace import Pace

SCOUT_LIFE_S = 30.0
BRIEF_WAIT_S = 0.1


class Quarantine:
    """One at a time, each is tried again in a child of its own, for which nothing waits.

    The key `None` stands for NVML as a whole.
    """

    def __init__(self, children: Children, pace: Pace, prompt_s: float) -> None:
        self._children = children
        self._pace = pace
        self._prompt_s = prompt_s
        self._scout: "tuple[Child, str | None, float] | None" = None
        self._next_scout_at = 0.0
        self.stalls: "dict[str | None, StallError]" = {}

    def add(self, pci: "str | None", stall: StallError) -> None:
        self.stalls[pci] = stall
        self._next_scout_at = time.monotonic() + self._pace.beat

    def review(self) -> bool:
        """Whether anything was released."""
        held = len(self.stalls)
        while self._send_scout() and self._hear_scout():
            pass
        return len(self.stalls) < held

    def recall_scout(self) -> None:
        if self._scout:
            self._children.end(*self._scout[:2])
            self._scout = None

    def _send_scout(self) -> bool:
        if self._scout is None and self.stalls and time.monotonic() >= self._next_scout_at:
            stuck = self._children.stuck_on()
            waiting = [pci for pci in ([None] if None in self.stalls else self.stalls) if pci not in stuck]
            child = self._children.start() if waiting else None
            if child:
                child.send(Session.rehearse, waiting[0])
                self._scout = (child, waiting[0], time.monotonic())
                child.answered(BRIEF_WAIT_S)
        return self._scout is not None

    def _hear_scout(self) -> bool:
        """Whether it came back. A slow answer releases nothing, but earns another try at once."""
        assert self._scout is not None
        child, pci, sent_at = self._scout
        waited = time.monotonic() - sent_at
        answered = child.answered(0)
        if not answered and waited < SCOUT_LIFE_S:
            return False
        returned = answered and _returned(child)
        self.recall_scout()
        stall = self.stalls.pop(pci)
        if not returned or waited > self._prompt_s + self._pace.beat:
            self.stalls[pci] = stall  # To the back of the queue.
        if not returned:  # Leave NVML closed for a while, so that the site's own reset can run.
            self._next_scout_at = time.monotonic() + 3 * self._pace.slow
        return returned


def _returned(child: Child) -> bool:
    try:
        child.receive()
    except GpuLostError:
        return True
    except StallError:
        return False
    return True
