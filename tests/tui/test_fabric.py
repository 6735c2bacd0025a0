import dataclasses

import pytest
from msgspec.structs import replace

from gpuctl.model.place import Cable, Place
from gpuctl.transport.host import Result
from tests import fleet
from tests.findings.fabric.test_inside import board
from tests.findings.fabric.test_network import FELL
from tests.findings.scenes import judge
from tests.tui.driver import showing


def fabric(count, each):
    """Rail 2 of leaf1 is dead, and so is one cable of the last node."""
    healthy = fleet.report()

    def node(number):
        dead = 2 if number // each == 1 else 5 if number == count - 1 else None
        ports = tuple(fleet.port(rail, **FELL) if rail == dead else fleet.port(rail) for rail in range(8))
        return fleet.node(
            f"n{number}", report=replace(healthy, ports=ports), place=Place(switch=f"leaf{number // each}")
        )

    nodes = list(map(node, range(count)))
    return fleet.snapshot(*nodes, findings=tuple(judge(*nodes)))


@pytest.mark.parametrize(("count", "each"), [(24, 8), (1024, 32), (1024, 8)])
async def test_a_dead_switch_and_a_bad_cable_are_told_apart_at_80x24(count, each):
    async with showing(fabric(count, each)) as console:
        await console.press("5", "n")
        assert f"n{each + 1} mlx5_2  ✖ switch leaf1" in console.text
        await console.press("tab")
        rails = {
            rail: set(console.line(f"│ mlx5_{rail} ").partition(" ")[2]) - {" ", "■"} for rail in range(8)
        }
        assert {rail: marks for rail, marks in rails.items() if marks} == {2: {"█"}, 5: {"✖"}}
        assert console.line("leaf1 ").split()[-1] == f"leaf{count // each - 1}"


async def test_a_silent_nodes_ports_are_unknown_and_not_idle():
    async with showing(fleet.snapshot(fleet.node("n1"), fleet.node("n2", reach="stale"))) as console:
        await console.press("5")
        assert console.line("│ mlx5_0 ") == "mlx5_0 ■ ?"


class Tools:
    """A node whose InfiniBand tools print what real ones did."""

    def __init__(self, answers):
        self.answers, self.ran = answers, []

    async def connect(self, name, address=None):
        return self

    async def run(self, argv, **_):
        self.ran.append(" ".join(argv))
        return self.answers.get(argv[2] if argv[0] == "sudo" else argv[0], Result(127))

    async def close(self):
        pass


def cabled():
    place = Place(cables={"mlx5_0/1": Cable("ib-i1l1s01", 2, 1719)})
    return fleet.snapshot(fleet.node(place=place))


async def test_a_ports_page_reads_its_cable_and_switch_only_when_asked(corpus):
    files = {
        "ibstatus": "ibstatus_a100.txt",
        "mlxlink": "mlxlink_faults-active.json",
        "perfquery": "perfquery_hca.txt",
        "ibswinfo": "ibswinfo.txt",
    }
    tools = Tools(
        {tool: Result(0, (corpus / "infiniband" / file).read_bytes()) for tool, file in files.items()}
    )
    async with showing(cabled(), (140, 50), tools) as console:
        await console.press("5", "enter")
        assert (console.line("link drops"), tools.ran) == ("link drops not checked not checked", [])
        await console.press("c")
        await console.until("Rx LOS")
        for told in (f"{0x33BF}", "61 °C (-10 to 80)", "no errors counted", "▲ error (7,156 to 8,493 rpm)"):
            assert told in console.text
    assert tools.ran[-2:] == ["sudo -n perfquery -x -C mlx5_0 1719 2", "sudo -n ibswinfo -d lid-1719"]


async def test_a_tool_that_is_absent_or_refused_is_said_plainly():
    tools = Tools({"mlxlink": Result(1, stderr=b"sudo: a password is required\n")})
    async with showing(cabled(), (140, 50), tools) as console:
        await console.press("5", "enter", "c")
        await console.until("mlxlink needs root (sudo: a password is required)")
        assert "ibswinfo is not installed" in console.text


async def test_a_nodes_page_draws_its_inside_and_says_what_stops_gpudirect():
    async with showing(fleet.snapshot(board(peermem=False, open_driver=False)), (120, 90)) as console:
        await console.go("gpu-a01")
        assert console.line("switch 15:00").startswith("CPU ─── switch 15:00 ─┬─ GPU 0 Gen5 x16")
        assert console.line("└─ mlx5_0") == "└─ mlx5_0 Gen5 x16 400 Gb/s"
        assert "cannot work: nvidia_peermem is not loaded" in console.text


async def test_a_jobs_page_says_when_it_spans_more_switches_than_it_needs():
    job = fleet.job(nodes=("n0", "n16"))
    async with showing(dataclasses.replace(fabric(24, 8), jobs={job.id: job}), (100, 40)) as console:
        await console.go("job 4211")
        assert "It spans 2 switches, and would fit on 1." in console.text
        assert console.line("leaf2").endswith("1 of 8 n16")
