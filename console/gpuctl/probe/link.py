"""The probe's end of the wire: heartbeats in, frames out."""

import json
import math
import os
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Callable

from gpuctl.probe.lifetime import start_thread
from gpuctl.probe.protocol import MAGIC, SILENCE_LIMIT_S

if TYPE_CHECKING:
    from gpuctl.probe.wire import Beat, Frame, Start


class Link:
    """Ends the process when stdin closes or falls silent, whatever its other threads are doing."""

    def __init__(self, on_heartbeat: "Callable[[], None]") -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        self._on_heartbeat = on_heartbeat
        self._writing = threading.Lock()
        self._sent: "dict[str, Frame]" = {}
        self._write(f"\n{MAGIC}\n")  # The login's noise may not end in a newline.
        self.start: "Start" = json.loads(_next_line())
        self._a_beat: float = time.monotonic() + self.start["next_beat_in"]
        start_thread(self._listen)

    def beat_after(self, last: float) -> float:
        """The console's next beat. The margin keeps a late heartbeat from naming the same beat twice."""
        interval: float = self.start["interval"]
        return self._a_beat + math.ceil((last + interval / 4 - self._a_beat) / interval) * interval

    def send(self, frame: "Frame") -> None:
        self._write(json.dumps(frame, ensure_ascii=False, separators=(",", ":")) + "\n")

    def send_if_changed(self, frame: "Frame") -> bool:
        """The frame is kept for comparison, so nothing in it may be altered afterwards."""
        if self._sent.get(frame["t"]) == frame:
            return False
        self._sent[frame["t"]] = frame
        self.send(frame)
        return True

    def _write(self, text: str) -> None:
        data = text.encode("utf-8", "replace")
        with self._writing:
            try:
                while data:
                    data = data[os.write(1, data) :]
            except OSError:
                os._exit(0)

    def _listen(self) -> None:
        while True:
            beat: "Beat" = json.loads(_next_line())
            self._a_beat = time.monotonic() + beat["next_beat_in"]
            self._on_heartbeat()


def _next_line() -> str:
    signal.setitimer(signal.ITIMER_REAL, SILENCE_LIMIT_S)
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        os._exit(0)
    return line.decode()
