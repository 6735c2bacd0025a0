"""Changing a node's files under a reader that belongs to another user."""

import os
import stat
import time
from pathlib import Path
from uuid import uuid4


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(0o755)


def publish(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Replaces a file at a stroke. Its time is exact, because the C stand-in tells versions apart by it."""
    draft = _draft(path)
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    os.utime(draft, ns=(time.time_ns(),) * 2)
    draft.replace(path)


def publish_unreadable(path: Path, mode: int) -> None:
    """Puts a socket's node there, which not even root can open."""
    draft = _draft(path)
    os.mknod(draft, stat.S_IFSOCK)
    draft.chmod(mode)
    draft.replace(path)


def link(path: Path, target: Path) -> None:
    """A relative symbolic link, as sysfs has them."""
    make_folder(path.parent)
    if not path.is_symlink():
        path.symlink_to(os.path.relpath(target, path.parent))


def _draft(path: Path) -> Path:
    make_folder(path.parent)
    return path.with_name(f".{uuid4().hex}")
