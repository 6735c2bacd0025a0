"""What a lab run by root sees in place of the machine's users, sudo rules, services and kernel log.

No mount point lies inside the lab's folder, so removing the folder can reach nothing else.
"""

import os
import shlex
import shutil
import stat
from pathlib import Path

from tests.lab import layout
from tests.lab.tools.programs import STAND_INS, bin_folder

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
RUN = Path("/run/lab")
FREEZER = RUN / "freezer"
CGROUP_MOUNTPOINT = RUN / "cgroup"
DROPPED_CAPABILITIES = "-sys_boot,-syslog,-sys_module"
HIDDEN_COMMANDS = (
    *("reboot", "shutdown", "halt", "poweroff", "systemctl", "service"),
    *("journalctl", "dmesg", "nvidia-smi"),
)
HIDDEN_FILES = ("/dev/kmsg", "/proc/kmsg", "/proc/sysrq-trigger")
REFUSAL = '#!/bin/sh\necho "${0##*/}: the real one is out of reach in the lab" >&2\nexit 1\n'


def write_hosts(folder, addresses):
    lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in addresses.items())]
    (folder / "etc/hosts").write_text("\n".join(lines) + "\n")


def write_etc(folder, users, oncall_gid):
    """Write the files that cover their namesakes in /etc."""
    accounts = [
        ("root", 0, "/root", "/bin/bash"),
        ("sshd", 100, "/run/sshd", "/usr/sbin/nologin"),
        ("nobody", 65534, "/nonexistent", "/usr/sbin/nologin"),
        *((user.name, user.uid, user.home, "/bin/bash") for user in users),
    ]
    files = {
        "passwd": [f"{name}:x:{uid}:{uid}::{home}:{shell}" for name, uid, home, shell in accounts],
        "group": [
            "tty:x:5:",
            f"{layout.ONCALL_GROUP}:x:{oncall_gid}:{','.join(layout.ENGINEERS)}",
            *(f"{name}:x:{uid}:" for name, uid, _, _ in accounts),
        ],
        "shadow": [f"{name}:*:19000:0:99999:7:::" for name, *_ in accounts],
        "nsswitch.conf": [f"{table}: files" for table in ("passwd", "group", "shadow", "hosts", "services")],
        "sudoers": [
            f'Defaults env_reset, !syslog, logfile={folder}/log/sudo.log, secure_path="{SYSTEM_PATH}"',
            "root ALL=(ALL:ALL) ALL",
            "@includedir /etc/sudoers.d",
        ],
    }
    (folder / "etc/sudoers.d").mkdir()
    for name, lines in files.items():
        (folder / "etc" / name).write_text("\n".join(lines) + "\n")
        (folder / "etc" / name).chmod(0o440 if name == "sudoers" else 0o644)
    (folder / "refusal").write_text(REFUSAL)
    (folder / "refusal").chmod(0o755)
    (folder / "empty").touch(0)


def setup_script(folder, hostname, needed):
    """Shell commands that furnish a new mount and UTS namespace. Every user may then reach `needed`."""
    found = (shutil.which(name, path=SYSTEM_PATH) for name in HIDDEN_COMMANDS)
    hidden = {os.path.realpath(path) for path in found if path} - {f"/usr/bin/{name}" for name in STAND_INS}
    commands = [
        ["hostname", hostname],
        ["mount", "-n", "-t", "overlay", "-o", f"lowerdir={bin_folder(folder)}:/usr/bin", "lab", "/usr/bin"],
        _cover("/run"),
        ["mkdir", "-m", "755", "/run/sshd", RUN],
        *_passages(needed),
        _cover("/var/log"),
        *(_bind(file, Path("/etc", file.name)) for file in (folder / "etc").iterdir()),
        *(_bind(folder / "refusal", path) for path in hidden),
        *(_bind(folder / "empty", path) for path in HIDDEN_FILES if os.path.exists(path)),
    ]
    return _script(commands)


def cgroup_script(name):
    """Give Slurm a branch of the freezer hierarchy, so that labs can share node names.

    Cgroup v2 has no freezer controller, so this one can be mounted beside it too.
    """
    return _script(
        [
            ["mkdir", "-p", FREEZER, CGROUP_MOUNTPOINT / "freezer"],
            ["mount", "-n", "-t", "cgroup", "-o", "freezer", "cgroup", FREEZER],
            ["mkdir", FREEZER / name],
            _bind(FREEZER / name, CGROUP_MOUNTPOINT / "freezer"),
        ]
    )


def _passages(needed):
    """Cover each closed folder on the way to a needed one, such as /root, and put back what is needed."""
    paths = sorted({Path(path).resolve() for path in needed})
    blocked = {path: [up for up in path.parents if not up.stat().st_mode & stat.S_IXOTH] for path in paths}
    paths = [path for path in paths if blocked[path]]
    for index, path in enumerate(paths):
        yield ["mkdir", RUN / str(index)]
        yield _bind(path, RUN / str(index))
    for closed in {blocked[path][-1] for path in paths}:
        yield _cover(closed)
    for index, path in enumerate(paths):
        yield ["mkdir", "-p", path]
        yield ["mount", "-n", "--move", RUN / str(index), path]


def _cover(path):
    return ["mount", "-n", "-t", "tmpfs", "-o", "mode=755", "lab", path]


def _bind(source, target):
    return ["mount", "-n", "--bind", source, target]


def _script(commands):
    return "\n".join(["set -e", "umask 022", *(shlex.join(map(str, words)) for words in commands)])
