"""The real runner as a process, on commands that only touch files."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess

import psutil
import pytest

from gpuctl.actions.node import runner as module
from gpuctl.actions.node.privileged import admitted, sudo, sudoers
from gpuctl.actions.node.runner import Runner, RunnerLost
from gpuctl.model import program
from gpuctl.model.errors import GpuctlError
from gpuctl.model.program import Change, NodeCommand
from gpuctl.transport.local import LocalHost
from tests.lab.waiting import wait_for

UUID = "GPU-00000003-1111-2222-3333-444444444444"


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUCTL_SYSROOT", str(tmp_path))
    (tmp_path / "log").touch()
    return tmp_path / "log"


@contextlib.asynccontextmanager
async def started():
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((host := LocalHost()).close)
        stack.push_async_callback((runner := Runner(host, 20)).close)
        await runner.start()
        yield runner


def says(log, word, then="", **options):
    return NodeCommand(("sh", "-c", f"echo {word} >> {log}; {then}"), **options)


def around(log, middle):
    return (
        Change(says(log, "stop"), (says(log, "start"),), restore=True),
        Change(says(log, "set"), (says(log, "unset"),)),
        Change(middle),
    )


async def run(changes, before=lambda _: True):
    async with started() as runner:
        return await runner.run(changes, pause=False, before=before, after=lambda *_: None)


def runner_process():
    (process,) = (one for one in psutil.Process().children(recursive=True) if one.name() == "gpuctl-runner")
    return process


async def test_success_puts_back_only_the_means(log):
    end = await run(around(log, says(log, "work")))
    assert (end.error, log.read_text().split()) == (None, ["stop", "set", "work", "start"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"then": "echo In use; exit 255"}, "status 255: In use"),
        ({"then": "exec sleep 30", "timeout_s": 0.3}, "no end after 0.3 s"),
        (
            {"test": program.Test(("echo", "Enabled"), "Disabled", "it is still on")},
            "it is still on: Enabled",
        ),
        ({"test": program.Test(("no-such-command",), "", "cannot tell")}, "cannot tell"),
    ],
)
async def test_a_failure_undoes_everything_the_last_first(log, options, said):
    end = await run(around(log, says(log, "work", **options)))
    assert said in end.error
    assert log.read_text().split() == ["stop", "set", "work", "unset", "start"]


async def test_an_undo_that_fails_is_reported_and_the_others_still_run(log):
    changes = (
        Change(says(log, "stop"), (says(log, "start"),), True),
        Change(says(log, "a"), (NodeCommand(("false",)),), True),
    )
    end = await run(changes)
    assert (end.error, len(end.left), log.read_text().split()) == (None, 1, ["stop", "a", "start"])


async def test_stopping_between_changes_undoes_those_begun(log):
    changes = around(log, says(log, "work"))
    end = await run(changes, before=lambda change: change != changes[1])
    assert (end.error, log.read_text().split()) == ("stopped", ["stop", "start"])


@pytest.mark.parametrize("ending", ["pipe", signal.SIGHUP, signal.SIGTERM])
async def test_losing_the_console_ends_the_command_and_puts_things_back(log, ending):
    gate = log.with_name("gate")
    changes = (
        *around(log, says(log, "work", f"until [ -e {gate} ]; do sleep 0.05; done")),
        Change(says(log, "more")),
    )
    async with started() as runner:
        running = asyncio.ensure_future(
            runner.run(changes, pause=True, before=lambda _: True, after=lambda *_: None)
        )
        await asyncio.to_thread(wait_for, lambda: "work" in log.read_text(), "the command")
        runner._channel.end_input() if ending == "pipe" else runner_process().send_signal(ending)
        gate.touch()
        assert (await running).error == "stopped"
    assert log.read_text().split() == ["stop", "set", "work", "unset", "start"]


async def test_a_killed_runner_is_lost_not_done(log):
    with pytest.raises(RunnerLost, match="status 137"):
        await run(around(log, says(log, "work", "kill -9 $PPID")))


async def test_the_lock_names_its_holder_and_goes_with_it(log):
    async with started() as second:
        async with started() as first:
            assert await first.lock("action abc by erin") is None
            holder = await second.lock("action def by eli")
            assert (holder.uid, holder.who) == (os.getuid(), "action abc by erin")
        assert await second.lock("action def by eli") is None


async def test_it_runs_under_python_36(log, python36, monkeypatch):
    *_, name, loader = module.runner_argv()
    monkeypatch.setattr(module, "runner_argv", lambda: [str(python36), "-IBc", loader, name])
    end = await run(around(log, says(log, "work", test=program.Test(("echo", "é"), "é", "no"))))
    assert (end.error, log.read_text().split()) == (None, ["stop", "set", "work", "start"])


@pytest.mark.parametrize(
    "words",
    [
        "nvidia-smi -r",
        "nvidia-smi -r -i 3",
        f"nvidia-smi -r -i {UUID} -f /etc/passwd",
        "systemctl stop sshd",
        "kill -KILL 1",
        "sh -c id",
    ],
)
def test_a_command_outside_the_table_is_never_built_or_taken_from_a_journal(words):
    with pytest.raises(GpuctlError, match="does not run"):
        sudo(*words.split(), services=["nvsm"])
    assert not admitted(("sudo", "-n", *words.split()), ["nvsm"])


def test_real_sudo_takes_the_sample_and_refuses_extra_arguments(sandbox, separate_users, ssh_lab, tmp_path):
    rules = sudoers(["nvsm"])
    (tmp_path / "rules").write_text(rules)
    subprocess.run(["/usr/sbin/visudo", "-cqf", tmp_path / "rules"], check=True)
    sandbox.allow_sudo(rules)

    def allowed(words):
        return ssh_lab.engineer.run("sudo", "-n", "-l", *words.split()).returncode == 0

    good = [
        f"nvidia-smi -r -i {UUID},{UUID}",
        f"nvidia-smi -i {UUID} -pl 500",
        "systemctl stop nvsm",
        "tee -a /dev/kmsg",
        "dmesg",
    ]
    assert [words for words in good if not allowed(words)] == []
    bad = [
        *(f"{words} /etc/passwd" for words in good),
        "nvidia-smi -r",
        "systemctl stop sshd",
        f"nvidia-smi -f /x -r -i {UUID}",
    ]
    assert [words for words in bad if allowed(words)] == []
    assert not re.search(r"\*\s*$|python|/sh\b", rules, re.MULTILINE)
