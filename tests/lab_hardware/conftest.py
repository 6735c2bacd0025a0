import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

CLIENT = """
import json, os, sys, time
import pynvml
from pynvml import *

gpu = nvmlDeviceGetHandleByIndex
mig = lambda index, device: nvmlDeviceGetMigDeviceHandleByIndex(gpu(index), device)
ERRORS = {code: name[11:] for name, code in vars(pynvml).items() if name.startswith("NVML_ERROR_")}
MEMBERS = {1: "uiVal", 3: "ullVal", 5: "siVal"}

def fields(index, *wanted):
    return [
        ERRORS[got.nvmlReturn] if got.nvmlReturn else getattr(got.value, MEMBERS[got.valueType])
        for got in nvmlDeviceGetFieldValues(gpu(index), list(wanted))
    ]

def filled(call, handle, struct):
    call(handle, byref(struct))
    return struct

def plain(value):
    if isinstance(value, c_uint):
        return value.value
    if isinstance(value, Structure):
        return {name: getattr(value, name) for name, _ in value._fields_}
    return list(value) if isinstance(value, Array) else vars(value)

for line in sys.stdin:
    try:
        result = eval(line)
    except NVMLError as error:
        result = ERRORS[error.value]
    print(json.dumps(result, default=plain), flush=True)
"""


class Client:
    """The real pynvml, in a process on the node. An expression gives its value or its error's name."""

    def __init__(self, process):
        self.process = process

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def __call__(self, expression):
        self.send(expression)
        return self.receive()


@pytest.fixture
def client():
    with ExitStack() as stack:

        def start(hardware, init=True):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", CLIENT], env=hardware.env(), **pipes)
            )
            stack.callback(process.kill)
            started = Client(process)
            if init:
                assert started("nvmlInit()") is None
            return started

        yield start
