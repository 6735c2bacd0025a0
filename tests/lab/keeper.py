"""Holds a lab's namespaces open, and removes its folder and cgroups once its processes are gone.

Standard input closes when the lab's owner ends, and the lifeline when the last warden has.
Usage: python keeper.py FOLDER LIFELINE_FD [CGROUP]
"""

import contextlib
import os
import shutil
import sys


def thaw(cgroup):
    """Slurm suspends a job by freezing it, and a frozen process survives SIGKILL."""
    for folder, _, _ in os.walk(cgroup):
        with contextlib.suppress(OSError), open(f"{folder}/freezer.state", "w") as state:
            state.write("THAWED")


def main(folder, lifeline, cgroup=""):
    print("ready", flush=True)
    os.read(0, 1)
    thaw(cgroup)
    os.read(int(lifeline), 1)
    shutil.rmtree(folder, ignore_errors=True)
    for group, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(group)


if __name__ == "__main__":
    main(*sys.argv[1:])
