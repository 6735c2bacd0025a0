#!/bin/sh
# venv.sh PYTHON FOLDER   Make a virtual environment with pip in it.
set -eu
python=$1 folder=$2

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    echo "$python is not Python 3.11 or later: install one, and name it as in \`make PYTHON=python3.11\`" >&2
    exit 1
fi

# Debian and Ubuntu ship this part of Python as a package of its own.
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    "$(dirname "$0")/apt-install.sh" "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
fi

"$python" -m venv "$folder"
