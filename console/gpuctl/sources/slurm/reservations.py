"""What a maintenance reservation asks of Slurm."""

import time

from gpuctl.model.hostlist import fold
from gpuctl.model.requests import Command


def create(name: str, nodes: tuple[str, ...], starts_at: float | None, minutes: int) -> Command:
    """scontrol reads a time in the zone of wherever it runs, so that is set."""
    start = "now" if starts_at is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(starts_at))
    return Command((
        "env", "TZ=UTC0", "scontrol", "create", "reservation", f"ReservationName={name}",
        f"StartTime={start}", f"Duration={minutes}", f"Nodes={fold(nodes)}", "Users=root",
        "Flags=MAINT,IGNORE_JOBS",
    ))  # fmt: skip


def delete(name: str) -> Command:
    return Command(("scontrol", "delete", f"ReservationName={name}"))
