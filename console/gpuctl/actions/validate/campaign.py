"""One suite on a set of nodes, round by round, to a score for each."""

import asyncio
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Log
from gpuctl.actions.stopping import unless_stopped
from gpuctl.actions.validate.launch import SLACK_S, Launch, Venue, launches
from gpuctl.model.burnin.grading import scores
from gpuctl.model.burnin.results import Measurement, Score, Trial, figure
from gpuctl.model.burnin.rounds import next_round, opening_rounds
from gpuctl.model.burnin.suite import Suite
from gpuctl.model.errors import GpuctlError
from gpuctl.model.hostlist import fold
from gpuctl.model.text import counted
from gpuctl.sources.burnin.readers import measure
from gpuctl.store.journal import JournalError


class Subject(NamedTuple):
    hardware: str
    """Equal among peers: `8 x h100`."""
    gpus: int
    address: str


class Campaign:
    def __init__(self, suite: Suite, subjects: Mapping[str, Subject], venue: Venue) -> None:
        self.suite = suite
        self._subjects = subjects
        self._venue = venue
        self._scores: asyncio.Future[dict[str, Score]] | None = None

    @property
    def commands(self) -> tuple[str, ...]:
        """One run stands for all: the others differ in their nodes."""
        group = opening_rounds(list(self._subjects), self.suite.shape)[0][0]
        return (*self._venue.before, *map(self._line, self._launches(group)), *self._venue.after)

    async def score(self, context: Context, log: Log, node: str) -> Score:
        """The first to ask runs it for all."""
        if self._scores is None:
            self._scores = asyncio.ensure_future(self._run(context, log.about(fold(self._subjects))))
        return (await self._scores)[node]

    async def _run(self, context: Context, log: Log) -> dict[str, Score]:
        hardware = {name: subject.hardware for name, subject in self._subjects.items()}
        done: list[list[Trial]] = []
        async with self._venue.opened(context, log):
            while groups := next_round(self.suite, hardware, done):
                shape = f"{counted(len(groups), 'run')} of {counted(len(groups[0]), 'node')}"
                log.note(f"round {len(done) + 1}: {shape}")
                done.append(await unless_stopped(context, self._round(context, log, groups)))
        return scores([trial for one in done for trial in one], self.suite, hardware)

    async def _round(self, context: Context, log: Log, groups: list[tuple[str, ...]]) -> list[Trial]:
        async with asyncio.TaskGroup() as tasks:
            trials = [tasks.create_task(self._trial(context, log, group)) for group in groups]
        return [trial.result() for trial in trials]

    async def _trial(self, context: Context, log: Log, group: tuple[str, ...]) -> Trial:
        *servers, (measured, printed) = await asyncio.gather(*map(self._measured, self._launches(group)))
        measured = next((one for one, _ in servers if one.missing), measured)
        try:
            record = b"\n".join([printed, *(text for _, text in servers)])
            kept = str(context.journal.attach(context.id, f"{self.suite.name}.{'+'.join(group[:2])}", record))
        except JournalError as error:
            kept = None
            log.note(error.cause)
        value = "" if measured.value is None else f"{figure(measured.value)} {measured.unit}".rstrip()
        log.about(fold(group)).note(measured.fault or value or "no fault")
        return Trial(group, measured, kept)

    async def _measured(self, launch: Launch) -> tuple[Measurement, bytes]:
        heading = f"$ {self._line(launch)}\n".encode()
        try:
            result = await self._venue.run(launch, self.suite.time_limit + SLACK_S)
        except GpuctlError as error:
            return Measurement(fault=error.cause), heading + f"{error}\n".encode()
        ending = f"\n[exit status {result.status}; standard error follows]\n".encode()
        measured = await asyncio.to_thread(measure, self.suite, result)
        return measured, heading + result.stdout + ending + result.stderr

    def _launches(self, group: tuple[str, ...]) -> tuple[Launch, ...]:
        first = self._subjects[group[0]]
        return launches(self.suite, group, first.gpus, first.address)

    def _line(self, launch: Launch) -> str:
        return shlex.join(self._venue.argv(launch))
