"""Runs one command, and kills all that it started once standard input closes.

As a subreaper it inherits every orphan, so nothing gets away by detaching itself. The kernel closes the
pipe however the lab's owner ends, SIGKILL included. Usage: python warden.py COMMAND...
"""

import ctypes
import os
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36


def reap(*_):
    """Collect the dead, and leave with the last of them."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        os._exit(0)


def kill_descendants():
    """One generation at a time: the id of a child that has not been collected cannot be reused."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    while True:
        with open(f"/proc/self/task/{os.getpid()}/children") as children:
            for pid in children.read().split():
                os.kill(int(pid), signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return


def main(argv):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2 and os.path.exists(f"/proc/self/fd/{name}"):
            os.set_inheritable(int(name), False)
    os.posix_spawnp(
        argv[0],
        argv,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
    )
    signal.signal(signal.SIGCHLD, reap)
    reap()
    os.read(0, 1)
    kill_descendants()


if __name__ == "__main__":
    main(sys.argv[1:])
