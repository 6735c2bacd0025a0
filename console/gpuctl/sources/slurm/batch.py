"""Holds nodes with a job of our own, and runs programs as its steps.

Slurm starts no job on a drained node, not even in a reservation, but it does start steps of a job that is
already there. So the drain is lifted, behind a reservation, only until the job has started.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, runtime_checkable

from gpuctl.model.burnin.hold import Hold
from gpuctl.model.errors import SourceError
from gpuctl.model.hostlist import fold
from gpuctl.model.requests import Command
from gpuctl.transport.host import Host

START_S = 120
"""For the job to start, prolog included. The drain is never lifted for longer."""
SPARE_MINUTES = 10

# Its arguments are the reservation, the seconds to wait, and the shell text to lift, drain and cancel.
# A first line of input lifts the drain, and a second puts it back. Whenever the input ends, it does what is
# left. It keeps the reservation if it cannot drain.
KEEPER = (
    "trap '' HUP INT PIPE; name=$1; "
    "hear() { timeout \"$1\" sh -c 'read -r line'; }; "
    'retry() { for try in $(seq 300); do eval "$1" >/dev/null 2>&1 && return; sleep 1; done; exit 1; }; '
    f'if hear "$2"; then eval "$3" >&2; hear {START_S}; retry "$4"; hear "$2"; fi; '
    'retry "$5"; '
    "retry 'scontrol delete ReservationName=$name || scontrol show reservation $name 2>&1 | grep not.found'"
)


class SlurmBatch:
    def __init__(self, connect: Callable[[], Awaitable[Host]]) -> None:
        self.connect = connect
        """A new connection to where Slurm's commands run."""

    async def user(self, timeout: float) -> str:
        """Whom Slurm takes us for."""
        host = await self.connect()
        try:
            result = await host.run(("id", "-un"), timeout=timeout)
        finally:
            await host.close()
        if result.status or len(words := result.stdout.decode(errors="replace").split()) != 1:
            raise SourceError(f"`id -un` on {host.name} gave no user name", "Run it there by hand.")
        return words[0]

    def reserve(self, hold: Hold) -> Command:
        """MAINT shuts out the users of other reservations too."""
        return Command((
            "scontrol", "create", "reservation", f"ReservationName={hold.name}", "StartTime=now",
            _duration(hold), f"Nodes={fold(hold.nodes)}", f"Users={hold.user}", "Flags=MAINT,IGNORE_JOBS",
        ))  # fmt: skip

    def submit(self, hold: Hold) -> Command:
        """Prints the job's id. The job drains its nodes itself, in case the keeper's host has died."""
        minutes = _minutes(hold.limit_s + START_S)
        script = f"{_in_turn(self.drains(hold))}; exec sleep {60 * minutes}"
        return Command((
            "sbatch", "--parsable", f"--job-name={hold.name}", f"--reservation={hold.name}",
            f"--partition={hold.partition}", f"--nodelist={fold(hold.nodes)}", f"--nodes={len(hold.nodes)}",
            "--exclusive", "--mem=0", *([f"--gres=gpu:{hold.gpus}"] if hold.gpus else []),
            f"--time={minutes}", f"--deadline=now+{minutes + SPARE_MINUTES // 2}minutes", "--no-requeue",
            "--no-kill", "--chdir=/", "--output=/dev/null", *hold.options, f"--wrap={script}",
        ))  # fmt: skip

    def lifts(self, hold: Hold) -> list[Command]:
        """The reservation has no end while a drain is lifted. Only RESUME brings back a node that is down."""
        by_word = {"UNDRAIN": [name for name in hold.drained if name not in hold.down], "RESUME": hold.down}
        lifts = [_update(names, f"State={word}") for word, names in by_word.items() if names]
        return lifts and [_resize(hold, "Duration=UNLIMITED"), *lifts]

    def drains(self, hold: Hold) -> list[Command]:
        alike: dict[str, list[str]] = defaultdict(list)
        for name, reason in hold.drained.items():
            # scontrol takes one quote off each end.
            alike[f'"{reason}"' if '"' in (reason[0], reason[-1]) else reason].append(name)
        drains = [_update(names, "State=DRAIN", f"Reason={reason}") for reason, names in alike.items()]
        return drains and [*drains, _resize(hold, _duration(hold))]

    def cancel(self, hold: Hold) -> Command:
        return Command(("scancel", f"--user={hold.user}", f"--name={hold.name}"))

    def keeper(self, hold: Hold) -> Command:
        """Runs beside Slurm's commands while the nodes are held, and outlives the console to let them go."""
        seconds = 60 * (_minutes(hold.wait_s + hold.limit_s) + SPARE_MINUTES)
        texts = _in_turn(self.lifts(hold)), _in_turn(self.drains(hold))
        return Command(("sh", "-c", KEEPER, "sh", hold.name, str(seconds), *texts, str(self.cancel(hold))))

    def step(self, job: str, nodes: Sequence[str], ranks: int, options: Sequence[str]) -> tuple[str, ...]:
        """The words that go before a command, to run it `ranks` times on each node."""
        return (
            "srun", f"--jobid={job}", f"--nodelist={fold(nodes)}", f"--nodes={len(nodes)}",
            f"--ntasks={ranks * len(nodes)}", f"--ntasks-per-node={ranks}", "--cpu-bind=none",
            "--kill-on-bad-exit=1", "--chdir=/", *options,
        )  # fmt: skip


@runtime_checkable
class HasBatch(Protocol):
    """slurmrestd has none: it cannot start a job's steps."""

    def batch(self) -> SlurmBatch: ...


def _update(nodes: Sequence[str], *changes: str) -> Command:
    return Command(("scontrol", "update", f"NodeName={fold(nodes)}", *changes))


def _resize(hold: Hold, duration: str) -> Command:
    return Command(("scontrol", "update", f"ReservationName={hold.name}", duration))


def _duration(hold: Hold) -> str:
    """It outlasts the keeper's patience, and the job."""
    return f"Duration={_minutes(hold.wait_s + hold.limit_s) + 2 * SPARE_MINUTES}"


def _in_turn(commands: Sequence[Command]) -> str:
    return " && ".join(map(str, commands)) or ":"


def _minutes(seconds: float) -> int:
    return math.ceil(seconds / 60)
