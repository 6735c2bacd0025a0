"""The real bundle, running as a process, and the console's end of its pipes."""

import contextlib
import json
import os
import re
import select
import subprocess
import time

import msgspec
import psutil

from gpuctl.model.gpu import GpuState, Process
from gpuctl.model.port import PortState
from gpuctl.model.readings import GPU, HOST, MIG, PORT, TABLES
from gpuctl.model.report import HostInfo, NvmlState
from gpuctl.probe.protocol import MAGIC
from gpuctl.transport.bundle import local_probe_argv, payload, sources

ENTRY = "gpuctl.probe.main"
READINGS = {table.kind: [(name, each.step) for name, each in table.readings.items()] for table in TABLES}
DEADLINE_S = 30


def tuned_payload(limits):
    """The bundle with some of its time limits changed, so that no test waits ten minutes."""
    modules = sources(ENTRY)
    for name, value in limits.items():
        setting = re.compile(rf"^{name} = .*", re.MULTILINE)
        (module,) = (module for module, text in modules.items() if setting.search(text))
        modules[module] = setting.sub(f"{name} = {value}", modules[module])
    return payload(modules, ENTRY)


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class RunningProbe:
    """Frames are decoded strictly into the model, and every sample must fit the frames before it."""

    def __init__(self, env, python=None, interval=0.1, sudo_dmesg=False, cwd=None, **limits):
        argv = local_probe_argv()
        self.process = subprocess.Popen(
            [python or argv[0], *argv[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=cwd
        )
        self.frames, self.lines, self.samples = [], [], 0
        self.host = self.nvml = self.gpus = self.ports = self.kernel = None
        self.processes = ()
        self._interval, self._began, self._beat_at = interval, time.monotonic(), time.monotonic()
        self._unread = b""
        self._greeted = False
        self.process.stdin.write(tuned_payload({"FIRST_WINDOW_S": 0.06, **limits}))
        self._say(interval=interval, readings=READINGS, sudo_dmesg=sudo_dmesg)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def until(self, condition):
        """Reads on until the condition holds, at a moment when the readings match the states."""
        deadline = time.monotonic() + DEADLINE_S
        while not (self._settled() and condition()):
            assert time.monotonic() < deadline, f"never came true: {self.nvml}, {self.frames[-3:]}"
            self._read_frame()
        return self

    def ready(self):
        return self.until(lambda: self.nvml.status != "starting" and self.kernel)

    def beats(self, count):
        wanted = self.samples + count
        return self.until(lambda: self.samples >= wanted)

    def statuses(self):
        return [gpu.status for gpu in self.gpus]

    def count(self, kind):
        return sum(frame["t"] == kind for frame in self.frames)

    def _settled(self):
        kinds = (frame["t"] for frame in reversed(self.frames) if frame["t"] in ("gpus", "ports", "sample"))
        return next(kinds, None) == "sample"

    def _say(self, **fields):
        self._beat_at = time.monotonic()
        fields["next_beat_in"] = (self._began - time.monotonic()) % self._interval
        self.process.stdin.write(json.dumps(fields).encode() + b"\n")
        self.process.stdin.flush()

    def _read_frame(self):
        if time.monotonic() - self._beat_at > 0.5:
            self._say()
        if b"\n" not in self._unread:
            if select.select([self.process.stdout], [], [], 0.05)[0]:
                chunk = os.read(self.process.stdout.fileno(), 1 << 20)
                assert chunk, f"the probe ended with status {self.process.wait()}"
                self._unread += chunk
            return
        line, _, self._unread = self._unread.partition(b"\n")
        if self._greeted:
            self._take(msgspec.json.decode(line))
        self._greeted = self._greeted or line.decode() == MAGIC

    def _take(self, frame):
        self.frames.append(frame)
        match frame["t"]:
            case "host":
                self.host = msgspec.convert(frame["host"], HostInfo)
            case "gpus":
                self.nvml = msgspec.convert(frame["nvml"], NvmlState)
                self.gpus = msgspec.convert(frame["gpus"], list[GpuState])
            case "ports":
                self.ports = msgspec.convert(frame["ports"], list[PortState])
            case "processes":
                self.processes = msgspec.convert(frame["processes"], list[Process])
            case "kernel":
                self.kernel = frame
                self.lines += [text for _, text in frame["lines"]]
            case "sample":
                self._take_sample(iter(frame["v"]))

    def _take_sample(self, values):
        def row(table):
            steps = [(next(values), step) for step in table.steps]
            return table.typed([float("nan") if value is None else value * step for value, step in steps])

        self.samples += 1
        self.host_readings = row(HOST)
        self.readings = [row(GPU) for _ in self.gpus]
        self.mig_readings = [[row(MIG) for _ in gpu.mig] for gpu in self.gpus]
        self.port_readings = [row(PORT) for _ in self.ports]
        assert not list(values)
