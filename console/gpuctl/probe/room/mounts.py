"""Which of the node's mounts hold data. The table is read without touching any of them."""

import re
from typing import NamedTuple

from gpuctl.probe.room.figures import unescaped

LOCAL_TYPES = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs"})
SHARED_TYPES = frozenset({
    "nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "wekafs", "panfs", "virtiofs",
})  # fmt: skip
MEMORY_PATHS = ("/dev/shm", "/tmp")  # Data loaders and NCCL fail when these fill.

_LINE = re.compile(r"^\d+ \d+ (\d+:\d+) [^ ]+ ([^ ]+) (\S+).*? - (\S+) ([^ ]*) (\S+)", re.MULTILINE)
_NO_DATA = re.compile(r"fuse\.(?:lxcfs|portal|gvfs|snapfuse|squashfuse|fuse-overlayfs)")
_OF_THE_SYSTEM = re.compile(
    r"/(?:var/lib/(?:docker|containerd|containers)/|run/containerd/|snap/|boot(?:/|$))"
)


class Entry(NamedTuple):
    device: str  # Its number, which a new mount at the same path does not share.
    path: str
    type: str
    source: str
    read_only: bool
    expires: bool  # An automounter takes it away when it is not used.

    @property
    def shared(self) -> bool:
        return self.type in SHARED_TYPES or self.type.partition(".")[0] == "fuse"

    @property
    def server(self) -> str:
        """The same for mounts that hang together. Empty for local ones."""
        return self.source.partition(":/")[0] if self.shared else ""


def data_mounts(mountinfo: str) -> "list[Entry]":
    """Each file system once, at the shortest path that shows it."""
    on_top: "dict[str, Entry | None]" = {}
    automounts = []
    for device, path, flags, kind, source, options in _LINE.findall(mountinfo):
        path = unescaped(path)
        if kind == "autofs" and "timeout=0" not in options.split(","):
            automounts.append(path + "/")
        read_only = "ro" in flags.split(",") + options.split(",")
        expires = (path + "/").startswith(tuple(automounts))
        entry = Entry(device, path, kind, unescaped(source), read_only, expires)
        on_top[path] = entry if _holds_data(entry, options) else None
    by_device: "dict[str, Entry]" = {}
    for entry in sorted(filter(None, on_top.values()), key=lambda entry: len(entry.path)):
        by_device.setdefault(entry.device, entry)
    return sorted(by_device.values(), key=lambda entry: (entry.expires, entry.path))


def _holds_data(entry: Entry, options: str) -> bool:
    if _OF_THE_SYSTEM.match(entry.path):
        return False
    if entry.type.partition(".")[0] == "fuse":  # Without allow_other it is one user's own.
        return "allow_other" in options.split(",") and not _NO_DATA.match(entry.type)
    return entry.shared or entry.type in LOCAL_TYPES or (entry.type == "tmpfs" and entry.path in MEMORY_PATHS)
