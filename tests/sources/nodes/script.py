"""A sink that remembers, and nodes whose probe output a test writes by hand."""

import asyncio
import json
from collections import defaultdict

from gpuctl.model.errors import DialError
from gpuctl.model.readings import GPU, HOST, MIG, PORT
from gpuctl.probe.protocol import MAGIC
from gpuctl.transport.host import Result

GREETING = f"{MAGIC}\n".encode()


def line(tag, **fields):
    return json.dumps({"t": tag, **fields}).encode() + b"\n"


def width(gpus=0, mig=0, ports=0):
    return len(HOST) + gpus * len(GPU) + mig * len(MIG) + ports * len(PORT)


def sample(**counts):
    return line("sample", v=list(range(width(**counts))))


def gpus_line(*gpus):
    return line("gpus", nvml={"status": "ok"}, gpus=gpus)


def kernel_line(*lines, source="kmsg", error=None):
    return line("kernel", source=source, error=error, lines=lines, dropped=0)


class Sink:
    def __init__(self):
        self.reports = defaultdict(list)
        self.samples = defaultdict(list)

    def report(self, name, report):
        self.reports[name].append(report)

    def sample(self, name, values):
        report = self[name]
        assert report.link == "up"
        mig = sum(len(gpu.mig) for gpu in report.gpus)
        assert len(values) == width(len(report.gpus), mig, len(report.ports))
        self.samples[name].append(values)

    def __getitem__(self, name):
        return self.reports[name][-1]

    def failures(self, name):
        return [report for report in self.reports[name] if report.link == "failed"]


class Run:
    """Host and channel in one."""

    def __init__(self, name):
        self.name = name
        self.input = b""
        self.killed = self.closed = False
        self.started = asyncio.Event()
        self._end = asyncio.get_running_loop().create_future()

    async def start(self, argv, on_output):
        self.prints = on_output
        self.started.set()
        return _Channel(self)

    async def run(self, argv, *, timeout):
        return Result(127)

    async def close(self):
        self.closed = True

    def exits(self, status, stderr=b""):
        self._end.set_result(Result(status, stderr=stderr))

    def is_cut(self):
        self._end.set_exception(DialError("network", "cut"))


class _Channel:
    def __init__(self, run):
        self._run = run

    def write(self, data):
        self._run.input += data

    def kill(self):
        self._run.killed = True

    def close(self):
        pass

    async def wait(self):
        return await self._run._end


class ScriptedDialer:
    """A dial waits until the test answers it."""

    def __init__(self):
        self._answers = defaultdict(asyncio.Queue)
        self.addresses = []

    async def connect(self, name, address=None):
        self.addresses.append(address)
        answer = await self._answers[name].get()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def refuse(self, name, error):
        self._answers[name].put_nowait(error)

    async def admit(self, name):
        run = Run(name)
        self._answers[name].put_nowait(run)
        await asyncio.wait_for(run.started.wait(), 30)
        return run
