"""Reads the tables of `nvidia-smi mig`, asked about one GPU."""

import re

from gpuctl.model.errors import SourceError
from gpuctl.model.mig.geometry import PROFILE, Geometry, Profile
from gpuctl.model.mig.layout import Instance, device_parts, with_compute

NO_INSTANCES = "No (?:GPU|compute) instances found"

_NAME = rf"MIG +(?P<name>{PROFILE})\*?"
_N = "[0-9]{1,3}"
_PROFILE_ROW = re.compile(rf"\| +{_N} +{_NAME} +(?P<id>{_N}) +{_N}/(?P<most>{_N}) ")
_PLACES_ROW = re.compile(rf"Profile ID +({_N}) +Placements? *: *\{{({_N}(?:,{_N}){{0,15}})\}}:({_N})")
_INSTANCE_ROW = re.compile(rf"\| +{_N} +{_NAME} +{_N} +(?P<gi>{_N}) +(?P<start>{_N}):{_N} ")
_COMPUTE_ROW = re.compile(rf"\| +{_N} +(?P<gi>{_N}) +MIG +(?P<name>(?:[1-9]c\.)?{PROFILE})\*? +{_N} +{_N} ")


def read_geometry(name: str, profiles: str, places: str) -> Geometry:
    """From `-lgip` and `-lgipp`."""
    where = {
        int(number): (int(size), tuple(sorted(map(int, starts.split(",")))))
        for number, starts, size in _PLACES_ROW.findall(places)
    }
    rows = {int(row["id"]): row for row in _rows(_PROFILE_ROW, profiles, "-lgip")}
    if not rows or not rows.keys() <= where.keys():
        raise _unreadable("-lgipp" if rows else "-lgip", places if rows else profiles)
    return Geometry(
        name, tuple(Profile(row["name"], id_, *where[id_], int(row["most"])) for id_, row in rows.items())
    )


def read_instances(instances: str, computes: str) -> dict[int, Instance]:
    """From `-lgi` and `-lci`, by GPU instance id."""
    shares = [(row["gi"], device_parts(row["name"])[1]) for row in _rows(_COMPUTE_ROW, computes, "-lci")]
    return {
        int(row["gi"]): with_compute(
            row["name"], int(row["start"]), (n for gi, n in shares if gi == row["gi"])
        )
        for row in _rows(_INSTANCE_ROW, instances, "-lgi")
    }


def _rows(pattern: re.Pattern[str], text: str, option: str) -> list[re.Match[str]]:
    """A row that cannot be read is an error: leaving it out would hide an instance."""
    rows = list(pattern.finditer(text))
    if len(rows) != len(re.findall(r"^\s*\|.* MIG ", text, re.MULTILINE)) or not (
        rows or re.search(NO_INSTANCES, text)
    ):
        raise _unreadable(option, text)
    return rows


def _unreadable(option: str, text: str) -> SourceError:
    said = " ".join(text.split())[:160] or "nothing"
    return SourceError(f"cannot read `nvidia-smi mig {option}`, which said: {said}")
