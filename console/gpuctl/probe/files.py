"""Small files of /proc and /sys, any of which may be absent, and GPUCTL_SYSROOT."""

import os


def sysroot() -> str:
    return os.environ.get("GPUCTL_SYSROOT", "").rstrip("/")


def rooted(path: str) -> str:
    return sysroot() + path


def overlaid(path: str) -> str:
    """The path under GPUCTL_SYSROOT if it exists there, else the real one."""
    return rooted(path) if os.path.exists(rooted(path)) else path


def read_bytes(path: str, limit: int = 1 << 16) -> bytes:
    """Raises OSError. One read is enough: these files answer in full, up to the limit."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, limit)
    finally:
        os.close(descriptor)


def read_text(path: str) -> str:
    """Empty where the file cannot be read."""
    try:
        return read_bytes(path).decode("utf-8", "replace").strip()
    except OSError:
        return ""


def whole_number(text: str) -> "int | None":
    """`None` for anything but a count that fits in 63 bits. All ones in 64 means "no value"."""
    text = text.strip()
    return int(text) if text.isdecimal() and len(text) < 20 and int(text) < 1 << 63 else None


def names_in(folder: str) -> "list[str]":
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def link_name(path: str) -> "str | None":
    """The last part of a symbolic link's target."""
    try:
        return os.path.basename(os.readlink(path).rstrip("/"))
    except OSError:
        return None


def labelled(text: str) -> "dict[str, str]":
    """Lines of `Label: value`."""
    pairs = (line.partition(":") for line in text.split("\n"))
    return {label.strip(): value.strip() for label, _, value in pairs}
