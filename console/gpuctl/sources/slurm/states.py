"""Slurm's words for the states of nodes and jobs, in the model's terms."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gpuctl.model.scheduling import JobState, NodeFlag, NodeState

_NODE_FLAGS: dict[str, NodeFlag] = {
    "DRAIN": "drain",
    "DRAINED": "drain",
    "DRAINING": "drain",
    "FAIL": "fail",
    "INVALID_REG": "invalid",
    "COMPLETING": "completing",
    "NOT_RESPONDING": "not_responding",
    "MAINT": "maintenance",
    "MAINTENANCE": "maintenance",
    "RESERVED": "reserved",
    "PLANNED": "planned",
    "REBOOT_REQUESTED": "reboot_pending",
    "REBOOT_ISSUED": "rebooting",
    "POWERING_UP": "powering_up",
    "POWERING_DOWN": "powering_down",
    "POWERED_DOWN": "powered_down",
    "CLOUD": "cloud",
}
_SUFFIXES: dict[str, NodeFlag] = {
    "*": "not_responding",
    "~": "powered_down",
    "#": "powering_up",
    "%": "powering_down",
    "$": "maintenance",
    "@": "reboot_pending",
    "^": "rebooting",
    "-": "planned",
}
_IN_SERVICE: dict[str, NodeState] = {
    "MIXED": "mixed",
    "ALLOCATED": "allocated",
    "IDLE": "idle",
    "COMPLETING": "allocated",
    "RESERVED": "idle",
}
_BUSY = frozenset({"MIXED", "ALLOCATED", "COMPLETING", "DRAINING"})

# In the order by which squeue chooses one word for a job with a state and flags.
_JOB_STATES: dict[str, JobState] = {
    "COMPLETING": "completing",
    "STAGE_OUT": "completing",
    "CONFIGURING": "running",
    "EXPEDITING": "pending",
    "RESIZING": "running",
    "REQUEUED": "pending",
    "REQUEUE_FED": "pending",
    "REQUEUE_HOLD": "pending",
    "SPECIAL_EXIT": "pending",
    "STOPPED": "suspended",
    "REVOKED": "cancelled",
    "RESV_DEL_HOLD": "pending",
    "SIGNALING": "running",
    "PENDING": "pending",
    "RUNNING": "running",
    "SUSPENDED": "suspended",
    "COMPLETED": "completed",
    "CANCELLED": "cancelled",
    "FAILED": "failed",
    "TIMEOUT": "failed",
    "NODE_FAIL": "failed",
    "PREEMPTED": "cancelled",
    "BOOT_FAIL": "failed",
    "DEADLINE": "failed",
    "OUT_OF_MEMORY": "failed",
}
_HELD_STATES = frozenset({"REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"})
_HELD_REASON = re.compile(r"JobH[eo]ld\w+|[^,]*requeued[ _](in[ _])?held([ _]state)?")


def is_held(word: str, reason: str) -> bool:
    """Of a waiting job. In place of the reason's code, Slurm may give a sentence."""
    return word in _HELD_STATES or _HELD_REASON.fullmatch(reason) is not None


@lru_cache(maxsize=256)
def node_state(text: str) -> tuple[NodeState, frozenset[NodeFlag]]:
    """Reads `MIXED+DRAIN`, and the short forms such as `DOWN*` and `draining@`."""
    words = {word.rstrip("!" + "".join(_SUFFIXES)) for word in text.upper().split("+")}
    flags = frozenset(_NODE_FLAGS[word] for word in words if word in _NODE_FLAGS)
    flags |= {flag for suffix, flag in _SUFFIXES.items() if suffix in text}
    if "DOWN" in words:
        return "down", flags
    if flags & {"drain", "fail", "invalid"}:
        return "draining" if words & _BUSY else "drained", flags
    if "powered_down" in flags and not words & _BUSY:
        return "powered_down", flags
    return next((state for word, state in _IN_SERVICE.items() if word in words), "unknown"), flags


def job_state(words: Sequence[str]) -> tuple[JobState, str]:
    """The state, and the one word that squeue would print."""
    for word, state in _JOB_STATES.items():
        if word in words:
            return state, word
    return "unknown", "+".join(words)
