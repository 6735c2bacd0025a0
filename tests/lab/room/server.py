"""Holds one real mount in a mount namespace of its own, until its stdin closes: `server.py KIND FOLDER UID`.

A `tmpfs` has 4 MiB. A `fuse` answers statfs until it reads `fail` or `hang`, and again after `release`. Hung,
it takes each request and sits on it, which leaves the caller in a wait that not even SIGKILL ends.
"""

import ctypes
import errno
import os
import select
import struct
import sys

GETATTR, STATFS, INIT, INTERRUPT = 3, 17, 26, 36
PR_SET_DUMPABLE = 4

libc = ctypes.CDLL(None, use_errno=True)


def mount(kind, folder, options):
    if libc.mount(b"lab", folder.encode(), kind.encode(), 0, options.encode()):
        sys.exit(os.strerror(ctypes.get_errno()))


def answer(device, opcode, unique, stale=False):
    body = {
        INIT: struct.pack("<IIIIHHI", 7, 22, 0, 0, 0, 0, 4096),
        GETATTR: struct.pack("<QII6Q10I", 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0o40755, 2, 0, 0, 0, 0, 0),
        STATFS: struct.pack("<5Q4I24x", 1 << 28, 3 << 26, 3 << 26, 1000, 900, 4096, 255, 4096, 0),
    }.get(opcode)
    error, body = (0, body) if body else (-errno.ENOSYS, b"")
    error, body = (-errno.ESTALE, b"") if stale else (error, body)
    os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


def serve(device):
    order, held = b"", []
    while True:
        if 0 in select.select([0, device], [], [])[0]:
            if not (order := os.read(0, 100)):
                return
            while held and order != b"hang\n":
                answer(device, *held.pop())
            print("done", flush=True)
            continue
        _, opcode, unique = struct.unpack_from("<IIQ", os.read(device, 1 << 20))
        if opcode == STATFS and order == b"hang\n":
            held.append((opcode, unique))
        elif opcode != INTERRUPT:
            answer(device, opcode, unique, stale=order == b"fail\n")


def main(kind, folder, uid):
    if kind == "fuse":
        device = os.open("/dev/fuse", os.O_RDWR)
        mount(kind, folder, f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other")
    else:
        mount(kind, folder, "size=4m")
    # Others reach the mount through /proc/PID/root, which is open to the process's own user.
    os.setgid(int(uid))
    os.setuid(int(uid))
    libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    print("done", flush=True)
    if kind == "fuse":
        serve(device)
    else:
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
