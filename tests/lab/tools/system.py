"""reboot, dmesg, tee, fuser and kill, and a management controller's power cycle."""

import os
import re
import time
from contextlib import suppress

import psutil

from tests.lab.tools.command import Command, Reply, lines

USER_FACILITY, DEFAULT_LEVEL, LONGEST_RECORD = 1 << 3, 4, 1024


def _refusal(text):
    return Reply(1, err=f"{text}\n")


def absent(node, request):
    return Command(lambda: _refusal(f"{request.argv[0]}: the real one is out of reach in the lab"))


def reboot(node, request):
    if not node.power:
        return absent(node, request)

    def run():
        if not request.root:
            return _refusal("Call to Reboot failed: Interactive authentication required.")
        node.power.cycle()
        return Reply()

    return Command(run, changes=True)


def bmc(node, request):
    """`bmc NODE`, from any host and for any user, in the words of `ipmitool chassis power cycle`."""

    def run():
        node.power.cycle()
        return Reply(out="Chassis Power Control: Cycle\n")

    return Command(run, changes=True)


def dmesg(node, request):
    """As under dmesg_restrict. It knows --raw and --ctime."""

    def stamp(priority, seconds):
        if {"-T", "--ctime"} & set(request.words):
            return f"[{time.ctime(time.time() - time.monotonic() + seconds)}]"
        return f"<{priority}>" * bool({"-r", "--raw"} & set(request.words)) + f"[{seconds:12.6f}]"

    def run():
        if unknown := set(request.words) - {"-T", "--ctime", "-r", "--raw"}:
            return _refusal(f"dmesg: the stand-in has no option {min(unknown)}")
        if not request.root:
            return _refusal("dmesg: read kernel buffer failed: Operation not permitted")
        records = node.hardware.kernel_log.records()
        return Reply(out=lines(f"{stamp(priority, at)} {text}" for priority, at, text in records))

    return Command(run)


def tee(node, request):
    """One write is one record. The kernel files it under the user facility, so it cannot pass for its own."""

    def run():
        if not request.root:
            return Reply(1, request.input, "tee: /dev/kmsg: Permission denied\n")
        if len(request.input.encode()) > LONGEST_RECORD:
            return Reply(1, request.input, "tee: /dev/kmsg: Invalid argument\n")
        prefix, text = re.fullmatch(r"(?:<(\d+)>)?(.*?)\n?", request.input, re.DOTALL).groups()
        priority = int(prefix or DEFAULT_LEVEL)
        if request.input:
            node.hardware.kernel_log.write(text, priority if priority > 7 else priority | USER_FACILITY)
        return Reply(out=request.input)

    return Command(run, changes=True)


def fuser(node, request):
    words = [f"{node.hardware.root}{w}" if w.startswith("/dev/nvidia") else w for w in request.words]
    gpus = enumerate(node.hardware.board.read().gpus)
    slots = tuple(slot for slot, gpu in gpus if f"/dev/nvidia{gpu.minor}" in request.words)
    kills = any(re.match(r"-[a-zA-Z]*k|--kill", word) for word in words)
    return Command(lambda: Reply(passed_on=words), kills, slots)


def kill(node, request):
    """Process ids are the machine's own, so any that the lab's owner did not start is said not to exist."""
    words = request.words
    options = 2 if words[:1] in (["-s"], ["--signal"]) else int(len(words) > 1 and words[0].startswith("-"))
    targets = [word for word in words[options:] if word != "--"]

    def run():
        if strangers := [target for target in targets if not _is_of_the_lab(target)]:
            return Reply(1, err=lines(f"kill: ({target}): No such process" for target in strangers))
        return Reply(passed_on=words)

    return Command(run, changes=words[:options] not in (["-0"], ["-s", "0"]))


def _is_of_the_lab(target):
    with suppress(psutil.NoSuchProcess):
        return target.isdigit() and os.getpid() in [up.pid for up in psutil.Process(int(target)).parents()]
    return False
