"""A long-lived program of the lab, with everything that it starts."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil

from tests.lab.waiting import LabError, wait_for

WARDEN = Path(__file__).with_name("warden.py")


class Daemon:
    def __init__(self, name, argv, log, lifeline):
        self.name = name
        self.log = log
        self._argv = [str(word) for word in argv]
        self._lifeline = lifeline
        self._wardens = []

    def start(self, *arguments):
        """Start it, or start it again beside whatever the last run left."""
        with self.log.open("ab") as log:
            warden = subprocess.Popen(
                [sys.executable, "-IS", WARDEN, *self._argv, *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[self._lifeline],
                start_new_session=True,
            )
        self._wardens.append(warden)

    def ended(self):
        """Whether its latest run is over, with all that it started."""
        return self._wardens[-1].poll() is not None

    def wait_until(self, ready):
        def check():
            if self.ended():
                raise LabError(f"{self.name} ended:\n{self.log_tail()}")
            return ready()

        wait_for(check, lambda: f"{self.name} to start:\n{self.log_tail()}", timeout=60, interval=0.02)

    def log_tail(self):
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])

    def processes(self, matching=lambda process: True):
        """Its living descendants, orphans included, as psutil processes."""
        found = []
        for warden in self._wardens:
            if warden.poll() is None:
                for process in psutil.Process(warden.pid).children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        if process.status() != psutil.STATUS_ZOMBIE and matching(process):
                            found.append(process)
        return found

    def send(self, signal, matching=lambda process: True):
        """Signal its processes, and say whether there were any."""
        processes = self.processes(matching)
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal)
        return bool(processes)

    def stop(self):
        """Kill it and all that it started."""
        while self._wardens:
            warden = self._wardens.pop()
            warden.stdin.close()
            warden.wait(30)
