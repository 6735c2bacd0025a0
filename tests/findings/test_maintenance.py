import pytest

from gpuctl.findings.catalogue import RULES
from gpuctl.findings.maintenance import EXPECTED, quieted
from gpuctl.model.scheduling import Reservation
from gpuctl.model.snapshot import Source
from tests import fleet

RESERVED = fleet.node("gpu-a01", scheduled=fleet.scheduled("gpu-a01", flags=frozenset({"maintenance"})))


def severity(finding, **fields):
    return quieted(finding, fleet.snapshot(RESERVED, fleet.node("gpu-a02"), **fields)).severity


def dead(**changes):
    return fleet.finding(**{"rule": "node-unreachable", "nodes": ("gpu-a01",), "jobs": (), **changes})


def test_the_expected_rules_exist():
    assert set(RULES) >= EXPECTED


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "info"),
        ({"rule": "gpu-lost"}, "critical"),
        ({"jobs": ("4211",)}, "critical"),
        ({"nodes": ("gpu-a01", "gpu-a02")}, "critical"),
    ],
)
def test_only_what_maintenance_explains_and_hurts_nobody_is_quiet(changes, expected):
    assert severity(dead(**changes)) == expected


@pytest.mark.parametrize(("ends_in", "expected"), [(60, "info"), (-60, "critical")])
def test_a_silent_scheduler_does_not_prolong_the_quiet(ends_in, expected):
    window = Reservation("work", ("gpu-a01",), 0, fleet.NOW + ends_in, maintenance=True)
    old = {"scheduler": "slurm", "sources": (Source("slurm", "stale"),), "reservations": (window,)}
    assert severity(dead(), **old) == expected
