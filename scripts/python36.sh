#!/bin/sh
# python36.sh VENV   Get a Python 3.6 for the probe's test, if the machine has none and has micromamba.
# Without one that test is skipped, so this never fails.
venv=$(cd "$1" && pwd)

if ! "$venv/bin/python" -m tests.lab.python36 >/dev/null && command -v micromamba >/dev/null; then
    echo "Installing Python 3.6 in $1/python36"
    micromamba create --quiet --yes --prefix "$venv/python36" --channel conda-forge python=3.6 ||
        echo "That failed: the probe will not be tested under Python 3.6." >&2
fi
