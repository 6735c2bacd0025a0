"""Turns words into the one line that sshd hands to the user's login shell, whichever shell that is."""

import re
import shlex
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w@%+:,./-][\w@%+=:,./-]*", re.ASCII)  # zsh expands a leading `=`.
_ACTIVE_IN_QUOTES = re.compile(r"['!\\]")  # `!` in csh, and a backslash in fish.
_DECODER = 'eval "$(printf %b "$0")"'


def remote_command(argv: Sequence[str]) -> str:
    """The line starts with `env`, so that a missing command gives 127 under csh too."""
    words = list(argv) if argv[0] == "env" else ["env", *argv]
    if any("\n" in word for word in words):
        # No spelling of a newline suits both sh and csh, so it travels escaped and sh restores it.
        script = f"exec {shlex.join(words)}".replace("\\", "\\\\").replace("\n", "\\n")
        words = ["env", "sh", "-c", _DECODER, script]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    return "'" + _ACTIVE_IN_QUOTES.sub(r"'\\\g<0>'", word) + "'"
