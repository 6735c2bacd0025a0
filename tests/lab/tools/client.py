"""Hands a command line to the lab's owner, which plays the node, and ends as it is told.

Sudo resets the environment, so the node is known by its host name. Only a lab without root, whose hosts
share one name, sets LAB_NODE. Usage: python client.py LAB_FOLDER PROGRAM ARGUMENT...
"""

import json
import os
import socket
import sys


def ask(folder, node, argv):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{folder}/hosts/{node}/tools")
        request = {"argv": argv, "input": sys.stdin.read() if argv[0] == "tee" else ""}
        server.sendall(json.dumps(request).encode() + b"\n")
        return json.loads(server.makefile().readline())


def run_fuser(argv, sysroot):
    """The real one, less the sysroot and its complaints about this machine's own processes."""
    import re
    import subprocess

    foreign = re.compile(rf"{re.escape(sysroot)}|Cannot stat file /proc/.*\n")
    shared = os.path.sameopenfile(1, 2)
    errors = subprocess.STDOUT if shared else subprocess.PIPE
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=errors, text=True)
    sys.stdout.write(foreign.sub("", done.stdout))
    sys.stderr.write(foreign.sub("", done.stderr or ""))
    return done.returncode


def main(folder, program, *arguments):
    node = os.environ.get("LAB_NODE") or socket.gethostname()
    if program == "bmc" and arguments:
        node = arguments[0]
    real = f"{folder}/tools/real/{program}"
    try:
        status, out, err, passed_on = ask(folder, node, [program, *arguments])
    except FileNotFoundError:
        if os.path.exists(real):
            os.execv(real, [program, *arguments])
        return f"{program}: {node} is no GPU node, and the real one is out of reach in the lab"
    if passed_on is None:
        sys.stdout.write(out)
        sys.stderr.write(err)
        return status
    if program == "fuser":
        return run_fuser([real, *passed_on], os.path.realpath(f"{folder}/hosts/{node}/sysroot"))
    return os.execv(real, [program, *passed_on])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
