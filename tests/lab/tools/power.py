"""Switching a node off and on."""

import threading

from tests.lab.waiting import wait_for

SHUTDOWN_S = 0.3
"""Long enough, as a rule, for the command that asked to be answered."""


class Power:
    def __init__(self, switch_off, switch_on):
        self._switch_off, self._switch_on = switch_off, switch_on
        self._cycle = None
        self.reset()

    def off(self):
        """The node dies at once, with its sessions, jobs and services. Only a `cycle` brings it back."""
        self.cancel()
        self._go_down()

    def cycle(self):
        """Reboot, in the background."""
        self.cancel()
        self._cancelled = threading.Event()
        self._cycle = threading.Thread(target=self._reboot, daemon=True)
        self._cycle.start()

    def wait_until_down(self):
        wait_for(lambda: not self.is_on, "the node to go down", interval=0.01)

    def wait_for_boots(self, count=1):
        wait_for(lambda: self.boots >= count, f"the node's boot number {count}")

    def cancel(self):
        """Leave a reboot where it is."""
        if self._cycle:
            self._cancelled.set()
            self._cycle.join()

    def reset(self):
        self.cancel()
        self.is_on = True
        self.boots = 0
        self.away_s = 1.0
        self.returns = True

    def _go_down(self):
        self._switch_off()
        self.is_on = False

    def _reboot(self):
        if self._cancelled.wait(SHUTDOWN_S):
            return
        self._go_down()
        if self.returns and not self._cancelled.wait(self.away_s):
            self._switch_on()
            self.is_on = True
            self.boots += 1
