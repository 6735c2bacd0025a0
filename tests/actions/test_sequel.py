"""What `continue` and `undo` take from a journal, which a teammate can write."""

import contextlib

import msgspec
import pytest

from gpuctl.actions.exec import Exec
from gpuctl.actions.executor import Executor
from gpuctl.actions.node.privileged import sudo
from gpuctl.actions.power import RestoreLimits
from gpuctl.actions.reboot.action import Reboot
from gpuctl.actions.reset.gpus import Target
from gpuctl.actions.runbook import RunRunbook
from gpuctl.actions.sequel import Continue, continuing, undoing
from gpuctl.config.runbooks import Runbook
from gpuctl.config.settings import Settings
from gpuctl.model import program
from gpuctl.model.errors import UsageError
from gpuctl.model.program import NodeCommand
from gpuctl.monitor.cluster import open_cluster
from gpuctl.store.journal import Journal, JournalError
from gpuctl.store.records import VERSION, AboutTo, Began, Ended, StepBegan
from gpuctl.transport.local import LocalHost

NODE = "gpu-a01"
REBOOT = sudo("systemctl", "reboot")
START = ("sudo", "-n", "systemctl", "start", "slurmd")


def written(*records, action=None):
    journal, fields = Journal(Settings().state_dir), msgspec.to_builtins(action or Reboot((NODE,)))
    began = Began(VERSION, "aaa", "eli", "here", "ssh", "Drain", fields, (NODE,), at=1)
    with contextlib.closing(journal.begin(began)) as writer:
        for record in records:
            writer.write(record)
    return journal.entry("aaa")


@contextlib.asynccontextmanager
async def executor(**settings):
    """It dials nothing."""
    async with open_cluster(Settings(scheduler="none", local=True, **settings)) as cluster:
        yield Executor(cluster)


def reversed_by(action):
    return StepBegan(NODE, "drain", reverse=msgspec.to_builtins(action), at=2)


def owing(*argv, **more):
    return AboutTo(NODE, "stop", (NodeCommand(argv, **more),), at=2)


@pytest.mark.parametrize(
    "record",
    [
        reversed_by(Exec((NODE,), ("true",))),
        reversed_by(Reboot((NODE,))),
        reversed_by(RestoreLimits("gpu-a02", {})),
        owing("true"),
        owing(*REBOOT),
        owing(*START[:3], "stop", "slurmd"),
        owing(*START, unless=program.Test(REBOOT, "", "")),
    ],
)
async def test_an_undo_runs_only_what_puts_this_actions_targets_back(record):
    async with executor() as acting:
        with pytest.raises(UsageError, match="edited the journal"):
            await acting.prepare(undoing(written(record)))


async def test_an_undo_starts_a_service_that_was_left_stopped():
    async with executor() as acting:
        (part,) = (await acting.prepare(undoing(written(owing(*START))))).proposal.parts
    assert part.steps[0].commands == (" ".join(START),)


@pytest.mark.parametrize(
    ("action", "said"),
    [
        (Exec((NODE,), ("true",)), "never taken from the journal"),
        (Reboot((NODE, "gpu-a02")), "other targets"),
        (Continue("aaa", "itself", (NODE,)), "edited the journal"),
    ],
)
async def test_continue_takes_no_free_command_and_no_other_target(action, said):
    async with executor() as acting:
        with pytest.raises(UsageError, match=said):
            await acting.prepare(continuing(written(action=action)))


@pytest.mark.parametrize(("records", "status"), [((Ended("done", at=2),), "done"), ((), "undone")])
async def test_an_undo_with_nothing_to_reverse_closes_only_an_unfinished_action(records, status):
    async with executor() as acting:
        await acting.execute(await acting.prepare(undoing(written(*records))))
        assert acting.journal.entry("aaa").status == status


def test_a_copied_file_is_not_taken_for_its_original_and_an_absurd_time_is_damage():
    assert written(Ended("done", at=1e300)).damaged_lines == 1
    journal = Journal(Settings().state_dir)
    (journal.folder / "aaa.jsonl").rename(journal.folder / "bbb.jsonl")
    with pytest.raises(JournalError, match="another action"):
        journal.entry("bbb")


async def test_local_does_not_run_the_login_nodes_command_on_this_machine():
    runbooks = {"there": Runbook("echo {node}", on="login")}
    async with executor(login="login.invalid", runbooks=runbooks) as acting:
        with pytest.raises(UsageError, match=r"must run on login\.invalid"):
            await acting.prepare(RunRunbook("there", (Target(LocalHost().name),)))
