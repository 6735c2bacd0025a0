"""Reads the CSV of `nvidia-smi --query-gpu` and its kin, also after a spreadsheet has saved it."""

import csv
import re
from typing import NamedTuple

from gpuctl.sources.smi.answer import Answer, Card
from gpuctl.sources.smi.facts import Facts, is_value
from gpuctl.sources.smi.names import FACT_OF

_DELIMITERS = ",;\t|"
_COLUMN = re.compile(r"([a-z][\w. -]{0,80}?) ?(?:[\[(]([^\])]{0,12})[\])])?")
_OWN_COLUMN = re.compile(r"gpu_|driver_version|persistence_mode|clocks_|\w+\.[a-z]")
_BARE_NUMBER = re.compile(r"[+-]?[\d.,]+")
_NODE_FACTS = ("driver", "timestamp", "count")
_IDENTITY = ("pci", "index", "uuid", "serial")


class Header(NamedTuple):
    delimiter: str
    columns: list[tuple[str, str]]
    """Each with its unit, which `nounits` leaves out of the rows."""

    def row(self, line: str) -> dict[str, str] | None:
        """`None` for a line with too few or too many cells, in which none can be placed."""
        cells = _cells(line, self.delimiter)
        if len(cells) < len(self.columns) or any(cells[len(self.columns) :]):
            return None
        bare = [
            bool(_BARE_NUMBER.fullmatch(cell))
            for (_, unit), cell in zip(self.columns, cells, strict=False)
            if unit and is_value(cell)
        ]
        if self.columns[-1][1] and bare[-1:] == [True] and bare.count(True) == 1 < len(bare):
            return None  # Only its last number lacks a unit, and so perhaps some digits too.
        return {
            name: f"{cell} {unit}" if unit and _BARE_NUMBER.fullmatch(cell) else cell
            for (name, unit), cell in zip(self.columns, cells, strict=False)
        }


def read_header(line: str) -> Header | None:
    delimiter = max(_DELIMITERS, key=line.count)
    cells = [cell.lower() for cell in _cells(line, delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    columns = list(map(_column, cells))
    names = [name for name, _ in columns]
    known = {name for name in names if name in FACT_OF}
    ours = any(map(_OWN_COLUMN.match, names)) or "uuid" in known or known >= {"index", "name"}
    if not (known and ours) or 2 * names.count("") > len(names):
        return None
    # A header that was made from the command line has no units, and memory is always in MiB.
    return Header(delimiter, [(name, unit or "mib" * _is_memory(name)) for name, unit in columns])


def _column(cell: str) -> tuple[str, str]:
    """A spreadsheet may have `Memory Used [MiB]` for `memory.used [MiB]`."""
    match = _COLUMN.fullmatch(cell)
    if not match:
        return "", ""
    return _SPELLED.get(_letters(match[1]), "" if " " in match[1] else match[1]), (match[2] or "").replace(
        " ", ""
    )


def _letters(name: str) -> str:
    return re.sub(r"[ ._-]", "", name)


_SPELLED = {_letters(name): name for name in FACT_OF if " " not in name}


def _is_memory(name: str) -> bool:
    return FACT_OF.get(name, "").endswith("_bytes")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return []


def read_csv(text: str) -> Answer:
    first, *lines = text.split("\n")
    answer, header = Answer(), read_header(first)
    if header is None:
        return answer
    rows = [header.row(line) for line in lines if line.strip(_DELIMITERS + ' "') and line != first]
    indices: dict[str, int | None] = {}
    for row in filter(None, rows):
        facts = Facts.of(row)
        answer.facts.take(Facts({name: facts[name] for name in _NODE_FACTS if name in facts}))
        if facts.pci and indices.setdefault(facts.pci, facts.whole("index")) != facts.whole("index"):
            answer.notes.append("it gives several GPUs one PCI address, which only the first keeps")
            del facts["pci"]
        if "pid" not in facts:
            if any(map(facts.text, facts)):
                answer.add(Card(facts))
        elif any(map(facts.text, _IDENTITY)):
            gpu = Facts({name: facts[name] for name in (*_IDENTITY, "name") if name in facts})
            answer.add(Card(gpu)).processes.append(facts)
    names = {name for name, _ in header.columns}
    answer.whole = answer.facts.whole("count") == len(answer.cards)
    if None in rows:
        answer.notes.append(f"{rows.count(None)} of its rows are cut off or do not match the header")
    if len(rows) - rows.count(None) > len(answer.cards) and names.isdisjoint(("pid", "retired_pages.cause")):
        answer.notes.append("it has several readings of a GPU, and only the last is judged")
    return answer
