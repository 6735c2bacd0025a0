"""Whether each mount answers, and how full it is. At most one child waits on any one server."""

import time
from typing import TYPE_CHECKING

from gpuctl.probe.files import rooted
from gpuctl.probe.pace import Pace
from gpuctl.probe.room.figures import read_whole
from gpuctl.probe.room.inquiry import Inquiry, child_name, earlier_children, live_name
from gpuctl.probe.room.mounts import Entry, data_mounts

if TYPE_CHECKING:
    from gpuctl.probe.room.wire import Mount

MOUNT_HUNG_S = 8.0
MOUNT_RETRY_S = 60.0
ANSWER_S = 0.25
MAX_MOUNTS = 64
MAX_INQUIRIES = 16


class Space:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._asked_at = float("-inf")
        self._entries: "list[Entry]" = []
        self._gaps: "dict[str, str]" = {}
        self._inquiries: "list[Inquiry]" = []
        self._earlier: "dict[str, int] | None" = None
        self._answers: "dict[Entry, Mount]" = {}
        self._silent_since: "dict[Entry, float]" = {}

    def read(self) -> "tuple[list[Mount], dict[str, str]]":
        now = time.monotonic()
        due = self._pace.due(now - self._asked_at, self._pace.slow)
        if due:
            self._asked_at = now
            self._list()
        held = self._held_by_earlier_probes()
        if due or any(entry not in self._answers for entry in self._entries if not entry.expires):
            self._ask(held)
        for inquiry in self._inquiries:
            for entry, answer in inquiry.answers(inquiry.started_at + ANSWER_S):
                self._answers[entry] = answer
                self._silent_since.pop(entry, None)
        self._inquiries = [inquiry for inquiry in self._inquiries if not inquiry.over]
        for entry in held + [inquiry.pending[0] for inquiry in self._inquiries if self._is_current(inquiry)]:
            self._silent_since.setdefault(entry, now)
        return [self._describe(entry) for entry in self._entries], self._gaps

    def _list(self) -> None:
        try:
            entries, self._gaps = data_mounts(read_whole(rooted("/proc/self/mountinfo"))), {}
        except OSError as error:
            entries, self._gaps = [], {"mounts": f"/proc/self/mountinfo: {error.strerror}"}
        if len(entries) > MAX_MOUNTS:
            self._gaps = {"mounts": f"only {MAX_MOUNTS} of {len(entries)} are listed"}
        self._entries = entries = entries[:MAX_MOUNTS]
        self._answers = {entry: answer for entry, answer in self._answers.items() if entry in entries}
        self._silent_since = {entry: at for entry, at in self._silent_since.items() if entry in entries}
        for inquiry in self._inquiries:  # One that can be killed makes way for a fresh question.
            if not self._is_current(inquiry) or time.monotonic() - inquiry.started_at > MOUNT_RETRY_S:
                inquiry.kill()

    def _is_current(self, inquiry: Inquiry) -> bool:
        return bool(inquiry.pending) and inquiry.pending[0] in self._entries

    def _held_by_earlier_probes(self) -> "list[Entry]":
        """A child that an earlier probe could not kill stands in for a new one."""
        if self._earlier is None:
            if not self._entries:
                return []
            self._earlier = earlier_children()
        held = []
        for entry in self._entries if self._earlier else ():
            name = child_name(entry)
            if name in self._earlier and live_name(self._earlier[name]) == name:
                held.append(entry)
            elif self._earlier.pop(name, None):
                self._silent_since.pop(entry, None)
        return held

    def _ask(self, held: "list[Entry]") -> None:
        busy = {entry.server for entry in held}
        busy.update(inquiry.pending[0].server for inquiry in self._inquiries if self._is_current(inquiry))
        groups: "dict[str, list[Entry]]" = {}
        for entry in self._entries:
            if not entry.expires and entry.server not in busy:
                groups.setdefault(entry.server, []).append(entry)
        for server in sorted(groups)[: MAX_INQUIRIES - len(self._inquiries)]:
            try:
                self._inquiries.append(Inquiry(groups.pop(server)))
            except OSError as error:
                self._gaps = {**self._gaps, "space": f"cannot start a process to ask: {error.strerror}"}
                self._answers = {}
        for entries in groups.values():
            self._answers.update(dict.fromkeys(entries, _unchecked("too many servers to ask them all")))

    def _describe(self, entry: Entry) -> "Mount":
        known: "Mount" = {"path": entry.path, "source": entry.source, "type": entry.type}
        return {**known, "shared": entry.shared, "read_only": entry.read_only, **self._state(entry)}

    def _state(self, entry: Entry) -> "Mount":
        if entry.expires:
            return _unchecked("automounted: asking would keep it mounted")
        now = time.monotonic()
        hung = [other for other, since in self._silent_since.items() if now - since >= MOUNT_HUNG_S]
        if entry in hung:
            return {"state": "hung"}
        ahead = [other.path for other in hung if other.server == entry.server]
        if ahead:
            return _unchecked(f"waits behind {ahead[0]}")
        return self._answers.get(entry) or (
            _unchecked(None) if "space" in self._gaps else {"state": "waiting"}
        )


def _unchecked(why: "str | None") -> "Mount":
    return {"state": "unchecked", "detail": why}
