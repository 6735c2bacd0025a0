"""Cuts pynvml down to the names that a bundle uses. Whole, it triples the probe's start-up time."""

import re
from collections.abc import Iterable
from itertools import takewhile

# Statements are found by their first column: parsing the whole file would take ten times as long.
_STATEMENT = re.compile(r"^(?:@.*\n)*[^\s#)\]}].*\n(?:[ \t#)\]}].*\n|\n)*", re.MULTILINE)
_DEFINED = re.compile(r"(?:@.*\n)*(?:def |class |import |from \S+ import |(?=\w+\s*=))(\w+|\*)")
_COMMENT = re.compile(r"^[ \t]*#.*\n", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_]\w*")


def pruned(source: str, names: Iterable[str]) -> str:
    """The licence notice, then the top-level statements that define `names` or what those refer to."""
    statements: list[str] = _STATEMENT.findall(source + "\n")
    places: dict[str, list[int]] = {}
    for place, statement in enumerate(statements):
        if defined := _DEFINED.match(statement):
            places.setdefault(defined[1], []).append(place)

    kept: dict[int, str] = {}
    wanted = ["*", *names]
    while wanted:
        for place in places.pop(wanted.pop(), ()):
            kept[place] = _COMMENT.sub("", statements[place])
            wanted += _WORD.findall(kept[place])
    notice = takewhile(lambda line: line.startswith("#"), source.splitlines(keepends=True))
    return "".join(notice) + "".join(kept[place] for place in sorted(kept))
