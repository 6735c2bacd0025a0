"""The real py-spy on real processes."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuctl.actions.stack_inquiry import dump_stacks
from gpuctl.model.errors import SourceError
from gpuctl.model.gpu import Process
from gpuctl.transport.host import Result
from gpuctl.transport.local import LocalDialer
from gpuctl.views.joblog.stacks import stack_lines
from tests import fleet

TRAIN = """\
import os, sys, threading
def load_batch(): os.write(1, b"."); os.read(0, 1)
def all_reduce(): os.write(1, b"."); os.read(0, 1)
threading.Thread(target=threading.Event().wait, daemon=True).start()
if sys.argv[1] == "2":
    load_batch()
else:
    all_reduce()
"""


def running(*pids):
    processes = tuple(Process(pid, fleet.pci(rank), job="4211", rank=rank) for rank, pid in enumerate(pids))
    job = fleet.job(nodes=("gpu-a01", "gpu-a02"))
    return fleet.snapshot(fleet.node(report=fleet.report(processes=processes)), jobs=[job])


async def test_the_rank_with_another_stack_stands_out(monkeypatch):
    if os.geteuid():
        pytest.skip("reading another process's memory may need root")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    commands = [[sys.executable, "-S", "-c", TRAIN, str(rank)] for rank in range(4)]
    with contextlib.ExitStack() as stack:
        pids = []
        for command in (*commands, ["sh", "-c", "echo; read line"]):
            child = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            child.stdout.read(1)
            pids.append(child.pid)
        stacks = await dump_stacks(LocalDialer(), running(*pids), "4211")
    assert [line.plain for line in stack_lines(stacks) if line] == [
        "4 processes read, with 2 different stacks.",
        f"▲ Not read: rank 4, pid {pids[4]}, on gpu-a01: it is not a Python that py-spy knows",
        "▲ No process of the job is in sight on gpu-a02.",
        f"▲ Odd one out: rank 2, pid {pids[2]}, on gpu-a01",
        "  load_batch  <string>:2",
        "  <module>  <string>:6  parts from the others here",
        "3 processes, ranks 0-1,3, on gpu-a01",
        "  all_reduce  <string>:3",
        "  <module>  <string>:8",
    ]


class Refusing:
    """A dialer and its one host, where py-spy and sudo both refuse."""

    def __init__(self):
        self.ran = []

    async def connect(self, name, address):
        return self

    async def run(self, argv, **_):
        self.ran.append(" ".join(argv))
        return Result(
            1, stderr=b"sudo: a password is required" if argv[0] == "sudo" else b"Permission Denied: Try"
        )

    async def close(self):
        pass


async def test_sudo_is_tried_once_on_a_node_and_its_refusal_names_the_remedy():
    node = Refusing()
    (group,) = (await dump_stacks(node, running(101, 102), "4211")).groups
    dump = "py-spy dump --nonblocking --json --pid 101"
    assert node.ran == [dump, f"sudo -n {dump}"]
    assert (len(group.members), "gpuctl sudoers" in group.error) == (2, True)


async def test_a_job_with_no_process_in_sight_is_refused():
    with pytest.raises(SourceError, match="no GPU process"):
        await dump_stacks(None, running(), "4211")
