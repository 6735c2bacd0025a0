"""Running repairs against the lab, in this process."""

import asyncio
import contextlib

import psutil

from gpuctl.actions.executor import Executor
from gpuctl.actions.node.privileged import sudoers
from gpuctl.actions.reset.gpus import Target
from gpuctl.config.settings import Settings
from gpuctl.monitor.cluster import open_cluster
from gpuctl.store.journal import Journal
from tests.lab.waiting import wait_for

NAME = "gpu-a01"
SERVICES = ("nvidia-dcgm", "dcgm-exporter")
SLOT = 3


def on(*gpus, node=NAME):
    return (Target(node, tuple(map(str, gpus))),)


def refusal(plan):
    """`check: detail` of each failed check."""
    return " | ".join(f"{check.name}: {check.detail}" for check in plan.refusals)


def detail(outcome):
    return " | ".join(verdict.detail for verdict in outcome.verdicts) + refusal(outcome)


class Site:
    def __init__(self, ssh, lab=None):
        self.lab, self.ssh, self.nodes = lab, ssh, ssh.nodes
        self.node = ssh.nodes[NAME]
        self.hardware, self.tools = self.node.hardware, self.node.tools
        self.owner = ssh.sandbox.users["ada"]
        self.journal = Journal(Settings().state_dir)
        ssh.sandbox.allow_sudo(sudoers(Settings().all_services))

    @contextlib.asynccontextmanager
    async def opened(self, **settings):
        scheduler = {"scheduler": "slurm", "login": "login"} if self.lab else {"scheduler": "none"}
        defaults = {
            "nodes": NAME,
            "interval": 0.1,
            "gpu_services": SERVICES,
            "reboot_timeout": 30,
            **scheduler,
        }
        async with open_cluster(
            Settings(ssh_config=self.ssh.config, **(defaults | settings))
        ) as self.cluster:
            self.executor = Executor(self.cluster)
            yield self

    async def prepare(self, action, *force):
        return await self.executor.prepare(action, force)

    async def run(self, action, *force, on_record=lambda _: None):
        return await self.executor.execute(await self.prepare(action, *force), on_record)

    async def findings(self):
        return (await self.cluster.monitor.once([NAME])).node_findings(NAME)

    async def until_shown(self, rule):
        async with asyncio.timeout(30):
            while rule not in [finding.rule for finding in await self.findings()]:
                pass

    async def until_memory_fault_shown(self):
        """The Xid and the GPU's own state arrive apart, and a plan made between the two is refused."""
        async with asyncio.timeout(30):
            while not any(one.xids and "remap" in " ".join(one.evidence) for one in await self.findings()):
                pass

    def memory_fault(self, name=NAME, **more):
        hardware = self.nodes[name].hardware
        hardware.set(SLOT, remap_pending=True, remaps_uncorrected=1, uncorrected_volatile=1, **more)
        hardware.xid(SLOT, 48)

    def words(self, *words, user=None):
        """A command line for the real program."""
        config = (user or self.ssh.engineer).home / ".ssh/config"
        where = self.lab.options(user) if self.lab else ["-F", str(config), "--scheduler", "none"]
        return ["gpuctl", *words, *where, "--interval", "0.1"]

    def standing(self, name=NAME):
        """The node's state and reason, by Slurm's own command."""
        shown = self.lab.slurm.run("sinfo", "-hN", "-n", name, "-O", "StateComplete:80,Reason:900")
        state, _, reason = shown.splitlines()[0].partition(" ")
        return state.removesuffix("+not_responding"), reason.strip()  # As it is for a moment after a resume.

    def is_as_it_was(self, name=NAME, services=SERVICES):
        """With a power limit of 500 W."""
        node = self.nodes[name]
        gpu = node.hardware.gpu(SLOT)
        return set(services) <= node.services.running and gpu.persistence and gpu.power_limit_w == 500

    def runners(self, name=NAME):
        return [one for one in self.nodes[name].processes(self.ssh.engineer) if _is_runner(one)]

    async def until(self, condition, what):
        await asyncio.to_thread(wait_for, condition, what)


def _is_runner(process):
    with contextlib.suppress(psutil.Error):
        return process.name() == "gpuctl-runner" and process.status() != "zombie"
