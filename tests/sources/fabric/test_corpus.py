"""Every expected value is in the file: read there by eye, or cut out here with no help from the reader."""

import contextlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.model.errors import SourceError
from gpuctl.model.place import Cable
from gpuctl.model.port_detail import Gauge, PowerSupply, SwitchReport
from gpuctl.sources.fabric.ibnetdiscover import read_ibnetdiscover
from gpuctl.sources.fabric.ibstat import read_ibstat
from gpuctl.sources.fabric.ibswinfo import read_ibswinfo
from gpuctl.sources.fabric.mlxlink import read_mlxlink
from gpuctl.sources.fabric.perfquery import read_perfquery
from tests.probe.test_ports import CAPTURES

IBSTAT = (
    "ibstat_a100_all-active.txt", "ibstat_a100_ibpanic-partial.txt", "ibstat_h100_all-active-2.txt",
    "ibstat_h100_all-active.txt", "ibstat_h100_some-down.txt",
)  # fmt: skip
PERFQUERY = {
    "perfquery_hca.txt": [(134, 1, "port_xmit_data", 9049592493976)],
    "perfquery_rcv-error-details.txt": [(1719, 1, "port_dlid_mapping_errors", 0)],
    "perfquery_switch-2-ports.txt": [
        (1719, 1, "port_xmit_wait", 22730501),
        (1719, 2, "port_rcv_packets", 93660802641),
    ],
}
MODULES = (
    "mlxlink_mft-4.34.1-400g-dr4.json",
    "mlxlink_mft-4.34.1-400g-fec-serdes.json",
    "mlxlink_faults-active.json",
)
SINGLES = (
    "ibstatus_a100.txt", "ibswinfo.txt", "ibnetdiscover-p_2.txt", "ibnetdiscover-p_edr.txt",
    "ibnetdiscover_dgx-ndr-fabric.txt", "mlxlink_status-error.json", "mlxlink_mft-4.34.1-pcie-eye.json",
)  # fmt: skip
BENCHMARKS = ("ib_write_bw_loopback.txt",)  # Read with the other burn-in tools.


@pytest.fixture
def text(corpus):
    return lambda name: (corpus / "infiniband" / name).read_text()


def after(label, text):
    return [line.split(label)[1].strip() for line in text.splitlines() if line.strip().startswith(label)]


def test_every_file_has_a_test(corpus):
    trees = {f"{name}.json" for name, _, _ in CAPTURES}
    covered = {*IBSTAT, *PERFQUERY, *MODULES, *SINGLES, *BENCHMARKS, *trees}
    assert {file.name for file in (corpus / "infiniband").iterdir()} == covered


@pytest.mark.parametrize("name", IBSTAT)
def test_ibstat_gives_each_port(text, name):
    raw, ports = text(name), read_ibstat(text(name))
    states = [state.lower() for state in after("State:", raw)]
    rates = [
        None if state == "down" else int(rate)
        for state, rate in zip(states, after("Rate:", raw), strict=True)
    ]
    assert len(ports) >= 8
    assert [one.state.device for one in ports] == [device.strip("'") for device in after("CA '", raw)]
    assert [one.state.state for one in ports] == states
    assert [one.state.rate_gbps for one in ports] == rates
    assert [one.state.phys_state for one in ports] == after("Physical state:", raw)
    assert [one.state.firmware for one in ports] == after("Firmware version:", raw)
    assert [one.state.link_layer for one in ports] == [layer.lower() for layer in after("Link layer:", raw)]
    assert [one.lid or 0 for one in ports] == [int(lid) % 0xFFFF for lid in after("Base lid:", raw)]
    assert read_ibstat(raw.replace("\n", " \r\n")) == ports


def test_ibstatus_gives_each_port(text):
    ports = read_ibstat(raw := text("ibstatus_a100.txt"))
    first = ports[0]
    assert (first.state.key, first.state.guid, first.sm_lid) == ("mlx5_0/1", "00155dfffd3411eb", 1)
    assert [one.lid or 0 for one in ports] == [int(lid, 16) for lid in after("base lid:", raw)]
    rates = [f"{one.state.rate_gbps:g} Gb/sec ({one.state.width}X" for one in ports]
    assert rates == [rate.rpartition(" ")[0] for rate in after("rate:", raw)]
    assert {one.state.state for one in ports} == {"active"}


@pytest.mark.parametrize("name", PERFQUERY)
def test_perfquery_gives_every_counter_under_its_sysfs_name(text, name):
    ports = read_perfquery(text(name))
    for port, (lid, number, counter, count) in zip(ports, PERFQUERY[name], strict=True):
        assert (port.lid, port.port, port.counters[counter]) == (lid, number, count)
    lines = [line for line in text(name).splitlines() if ":." in line and "Select" not in line]
    assert [count for port in ports for count in port.counters.values()] == [
        int(one.split(".")[-1]) for one in lines
    ]


def test_ibswinfo_tells_the_switchs_failed_fan_from_its_supplies_good_ones(text):
    assert read_ibswinfo(text("ibswinfo.txt")) == SwitchReport(
        "Scorpion IB EDR Unmanaged", "MT1943X00498", "11.2008.2102", 160 * 86400 + 10 * 3600 + 38 * 60 + 53,
        45, False, (8493, 7349, 8441, 7270, 8337, 7156, 8441, 7232),
        (PowerSupply("PSU0", (), 72), PowerSupply("PSU1", (), 71)),
    )  # fmt: skip


def test_a_list_of_ports_gives_each_adapters_switch(text):
    cables = [
        (one.adapter, one.guid, one.speed, one.cable)
        for one in read_ibnetdiscover(text("ibnetdiscover-p_edr.txt"))
    ]
    assert cables == [
        ("o0001 HCA-1", "7cfe9003003b4bde", "EDR", Cable("ib-i1l1s01", 10, 1719)),
        ("o0002 HCA-1", "7cfe9003003b4b96", "EDR", Cable("ib-i1l1s01", 11, 1719)),
        ("p0001 HCA-1", "506b4b0300cc02a6", "EDR", Cable("ib-i4l1s01", 35, 2052)),
    ]
    _, worker = read_ibnetdiscover(text("ibnetdiscover-p_2.txt"))
    assert (worker.adapter, worker.width, worker.cable) == (
        "worker20 mlx5_3",
        4,
        Cable("5FB0405-leaf-IB01", 79, 51),
    )


def test_a_whole_fabric_agrees_with_what_its_switches_list(text):
    raw, listed = text("ibnetdiscover_dgx-ndr-fabric.txt"), {}
    for record in raw.split("\nSwitch")[1:]:
        heading, *lines = record.split("\n\n")[0].splitlines()
        name, lid = heading.split(";")[1].split(":")[0], int(heading.split()[-3])
        for line in filter(lambda line: '"H-' in line, lines):
            listed[line.split("(")[1][:16]] = Cable(name, int(line[1:].split("]")[0]), lid)
    assert len(listed) == 582
    assert {one.guid: one.cable for one in read_ibnetdiscover(raw)} == listed


def test_switches_of_one_name_are_told_apart():
    line = "CA 1 1 0x{0} 4x EDR - SW 9 1 0xab{0} ( 'n{0} mlx5_0' - 'SwitchIB Mellanox Technologies' )\n"
    assert [one.cable.switch for one in read_ibnetdiscover(line.format(1) + line.format(2))] == [
        "0xab1",
        "0xab2",
    ]


@pytest.mark.parametrize("name", MODULES)
def test_mlxlink_gives_the_module_and_its_ranges(text, name):
    report, told = read_mlxlink(text(name)), json.loads(text(name))["result"]["output"]
    module, errors = told["Module Info"], told["Physical Counters and BER Info"]
    *lanes, low, high = map(float, re.split(r",| \[|\.\.", module["Rx Power Current [dBm]"].rstrip("]")))
    assert report.rx_power_dbm == Gauge(tuple(lanes), low, high)
    assert report.temp_c.values == (float(module["Temperature [C]"].split()[0]),)
    assert (report.state, report.serial) == (
        told["Operational Info"]["State"],
        module["Vendor Serial Number"],
    )
    assert (report.raw_ber, report.width) == (float(errors["Raw Physical BER"]), 4)
    assert (errors["Effective Physical BER"], report.effective_ber) == ("15E-255", 0)
    assert len(report.faults) == (7 if "faults" in name else 0)


def test_mlxlink_gives_the_pcie_link(text):
    report = read_mlxlink(text("mlxlink_mft-4.34.1-pcie-eye.json"))
    assert (report.pcie_gen, report.pcie_width, report.state) == (5, 16, None)


def test_values_beside_a_failed_status_are_not_believed(text):
    with pytest.raises(SourceError, match="Failed to open device"):
        read_mlxlink(text("mlxlink_status-error.json"))


PIECES = (
    "CA 'a'", "Port 1:", "Rate: 9", "Base lid: 08", "# x: Lid 1 port 1", "A:..1", "PSU0 status | ",
    "fan#1 | ²",
    "part number | x", "Ca 1 \"\" # \"", "{",
    '{"status":{"code":0},"result":{"output":{"a":{"Width":[]}}}}',
)  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=8).map("\n".join))
def test_any_text_is_read_or_refused(raw):
    assert all(one.lid is None or one.lid > 0 for one in read_ibstat(raw))
    assert all(count >= 0 for port in read_perfquery(raw) for count in port.counters.values())
    assert read_ibnetdiscover(raw) == []
    assert (read_ibswinfo(raw) is None) == ("part number | x" not in raw)
    with contextlib.suppress(SourceError):
        assert read_mlxlink(raw).width is None
