"""Runs one of the site's runbooks, with the node, GPU and job filled in."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuctl.actions.context import Context
from gpuctl.actions.elsewhere import Elsewhere, elsewhere
from gpuctl.actions.jobs.target import jobs_now
from gpuctl.actions.node.sight import look, unreached
from gpuctl.actions.plan import Action, Check, Part, Proposal
from gpuctl.actions.reset.gpus import Target, pinned, resolved, spelled
from gpuctl.actions.running import RunStep, lock_checks, refuse_strangers
from gpuctl.actions.vacating import jobs_on
from gpuctl.config.runbooks import Runbook
from gpuctl.config.settings import Settings
from gpuctl.config.spelling import nearest
from gpuctl.model.errors import UsageError
from gpuctl.model.gpu import GpuState
from gpuctl.model.hostlist import fold
from gpuctl.model.scheduling import Job

Values = dict[str, str | None]

_HOW = {"node": "Name the nodes", "gpu": "Name it as NODE:GPU", "job": "Give --job ID"}


class RunRunbook(Action, frozen=True, tag="runbook"):
    """Only its name is stored: the command always comes from the config."""

    verb = "Run"

    runbook: str
    on: tuple[Target, ...] = ()
    job: str | None = None
    finding: str | None = None
    """Its title. By default that of each node's worst."""

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(target.node for target in self.on) or (self.job or "",)

    @property
    def on_jobs(self) -> bool:
        return not self.on

    @property
    def title(self) -> str:
        return f"Run {self.runbook} for {spelled(self.on) if self.on else f'job {self.job}'}"

    def checked(self, settings: Settings) -> Runbook:
        """What is named must be what the runbook uses: a GPU that it ignored would seem to limit it."""
        if (runbook := settings.runbooks.get(self.runbook)) is None:
            remedy = nearest(self.runbook, list(settings.runbooks)) or "Add [runbooks.NAME] to the config"
            raise UsageError(f"the config has no runbook {self.runbook[:60]!r}", remedy)
        gpus = [bool(target.gpus) for target in self.on]
        given = {"node": [bool(self.on)], "gpu": gpus or [False], "job": [self.job is not None]}
        for need, named in given.items():
            if need in runbook.needs and not all(named):
                raise UsageError(f"the runbook {self.runbook} needs a {need}", _HOW[need])
            if need not in runbook.needs and any(named):
                raise UsageError(f"the runbook {self.runbook} takes no {need}", "Leave it out")
        return runbook

    async def propose(self, context: Context) -> Proposal:
        runbook = self.checked(context.settings)
        await refuse_strangers(context, (target.node for target in self.on))
        shared: Values = {"cluster": context.cluster.name, "engineer": context.user, "action": context.id}
        jobs: Sequence[Job] = ()
        if self.job is not None:
            if not (jobs := await jobs_now(context, self.job)):
                raise UsageError(f"{context.scheduler.name} has no job {self.job}", "See `gpuctl get jobs`")
            shared |= {"job": self.job, "job_user": jobs[0].user, "job_name": jobs[0].name or ""}
        elif runbook.destructive and context.cluster.scheduler:
            jobs = jobs_on(await context.schedule(), self.targets)
        checks = list(await lock_checks(context, self.targets if runbook.on == "node" else ()))
        runs: dict[str, list[Values]] = {target: [{}] for target in self.targets}
        on = self.on
        if runbook.needs & {"gpu", "finding"}:
            on, runs, found = await self._looked_up(context)
            checks += found
        host = context.settings.login if runbook.on == "login" else None
        off = None if runbook.on == "node" else elsewhere(context, host)
        parts = []
        for target, each in runs.items():
            values = [shared | {"node": target, "nodes": self._nodes()} | one for one in each]
            if unknown := next(_unknown(runbook, values), None):
                checks.append(Check("state", False, f"it has nothing to fill in for {{{unknown}}}", target))
            else:
                parts.append(Part(target, tuple(self._step(runbook, target, one, off) for one in values)))
        effect = f"{runbook.summary}\nThis is the site's own command: gpuctl cannot undo it.".strip()
        return Proposal(
            tuple(checks), tuple(parts), tuple(jobs), effect, runbook.destructive, replace(self, on=on)
        )

    async def _looked_up(
        self, context: Context
    ) -> tuple[tuple[Target, ...], dict[str, list[Values]], list[Check]]:
        snapshot = await look(context, self.targets)
        on, runs = [], {}
        checks: list[Check] = []
        for target in self.on:
            node = snapshot.nodes[target.node]
            worst = next((finding.title for finding in snapshot.node_findings(node.name)), None)
            finding: Values = {"finding": self.finding or worst}
            gpus: Sequence[GpuState] = ()
            if target.gpus:
                gpus, found = ((), (failed,)) if (failed := unreached(node)) else resolved(node, target)
                checks += found
            on.append(pinned(target, gpus))
            runs[node.name] = [finding | _of_gpu(gpu) for gpu in gpus] if target.gpus else [finding]
        return tuple(on), runs, checks

    def _nodes(self) -> str:
        return fold(target.node for target in self.on) if self.on else ""

    def _step(self, runbook: Runbook, target: str, values: Values, off: Elsewhere | None) -> RunStep:
        argv = runbook.argv({name: value or "" for name, value in values.items()})
        title = f"run {self.runbook}" + (f" for GPU {values['pci']}" if "pci" in values else "")
        return RunStep(title, target, argv, runbook.timeout, off)


def _of_gpu(gpu: GpuState) -> Values:
    # A GPU that is not answering may have lost its index to the next.
    index = None if gpu.index is None or gpu.status != "ok" else str(gpu.index)
    return {"gpu": gpu.uuid, "gpu_index": index, "pci": gpu.pci, "serial": gpu.serial}


def _unknown(runbook: Runbook, runs: Sequence[Values]) -> Iterator[str]:
    return (name for values in runs for name in runbook.placeholders if values.get(name) is None)
