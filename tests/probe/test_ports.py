import json
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.probe import ports as module
from gpuctl.probe.interconnect.rdma import ERROR_COUNTERS, RdmaPort
from gpuctl.probe.pace import Pace
from gpuctl.probe.ports import Ports
from gpuctl.probe.rates import Meter
from tests.probe.running import wait_for

CLASS = "/sys/class/infiniband"
PORT = f"{CLASS}/mlx5_0/ports/1"
UP = {f"{PORT}/state": "4: ACTIVE", f"{PORT}/phys_state": "5: LinkUp", f"{PORT}/rate": "400 Gb/sec (4X NDR)"}


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """Writes files, and links each adapter under /sys/bus into /sys/class as the kernel does."""
    monkeypatch.setenv("GPUCTL_SYSROOT", str(tmp_path))

    def write(files):
        for name, text in files.items():
            path = tmp_path / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(text))
        for adapter in tmp_path.glob("sys/bus/pci/devices/*/infiniband/*"):
            (tmp_path / CLASS[1:]).mkdir(parents=True, exist_ok=True)
            (tmp_path / CLASS[1:] / adapter.name).symlink_to(adapter)
            (adapter / "device").symlink_to(adapter.parents[1])

    return write


@pytest.fixture
def capture(sysfs, corpus):
    def read(name):
        files = json.loads((corpus / "infiniband" / name).read_text())
        sysfs(files)
        return files, {f"{state['device']}/{state['port']}": state for state, _ in Ports(Pace(2)).read(30)}

    return read


@pytest.fixture
def rates(sysfs, monkeypatch):
    """`rates(file, counts)`: the transmit rate at each count, two seconds apart."""

    def rates(file, counts):
        port, found = RdmaPort("mlx5_0", 1), []
        for beat, count in enumerate(counts):
            sysfs({f"{PORT}/{file}": count})
            with monkeypatch.context() as patch:
                patch.setattr(module.time, "monotonic", lambda at=2.0 * beat: at)
                found.append(port.read(thorough=False)[1]["tx_bytes_per_s"])
        return found

    sysfs(UP)
    return rates


CAPTURES = [
    ("sysfs_h100_mlx5_ndr-and-bond", "mlx5_1/1", ("active", "infiniband", 400, 4, None, None)),
    ("sysfs_h100_mlx5_ndr-and-bond", "mlx5_bond_0/1", ("active", "ethernet", 200, 2, None, None)),
    ("sysfs_hfi1_mlx4_mlx5", "mlx4_0/2", ("active", "infiniband", 40, 4, None, None)),
    ("sysfs_i40iw-no-PMA_mlx4", "i40iw0/1", ("active", "infiniband", 10, 4, None, None)),
    ("sysfs-pci_a100-node_good", "mlx5_8/1", ("active", "infiniband", 200, 4, "0000:ba:00.0", "ib6")),
    ("sysfs-pci_a100-node_bad-rate", "mlx5_8/1", ("active", "infiniband", 100, 4, "0000:ba:00.0", "ib6")),
    ("sysfs-pci_a100-node_stuck-port", "mlx5_8/1", ("init", "infiniband", 200, 4, "0000:ba:00.0", "ib6")),
    (
        "sysfs-pci_a100-node_operstate-down",
        "mlx5_2/1",
        ("active", "infiniband", 200, 4, "0000:4b:00.0", "ib2"),
    ),
]


@pytest.mark.parametrize(("name", "key", "expected"), CAPTURES)
def test_captures_are_read_to_their_values(capture, name, key, expected):
    files, ports = capture(f"{name}.json")
    fields = ("state", "link_layer", "rate_gbps", "width", "pci", "netdev")
    assert tuple(ports[key][field] for field in fields) == expected

    folders = [Path(file).parent for file in files if "/ports/" in file and file.endswith("/state")]
    assert set(ports) == {f"{folder.parts[-3]}/{folder.name}" for folder in folders}
    for folder in folders:
        texts = {
            counter: files.get(f"{folder}/{group}/{counter}", "").strip()
            for group, counters in ERROR_COUNTERS.items()
            for counter in counters
        }
        counts = {counter: int(text) for counter, text in texts.items() if text.isdigit()}
        adapter, port = folder.parents[1], ports[f"{folder.parts[-3]}/{folder.name}"]
        assert port["firmware"] == (files.get(f"{adapter}/fw_ver", "").strip() or None)
        if port["netdev"]:
            interface = f"{adapter.parents[1]}/net/{port['netdev']}"
            assert port["netdev_up"] == (files[f"{interface}/operstate"] == "up\n")
            if (downs := files.get(f"{interface}/carrier_down_count", "").strip()).isdigit():
                counts["carrier_down_count"] = int(downs)
        assert port["counters"] == counts


def test_a_counter_that_holds_text_is_unknown(start, node):
    node.ports[0].set_counter("symbol_error", "N/A (no PMA)")
    node.ports[1].set_counter("symbol_error", 6)
    assert [port.counters.get("symbol_error") for port in start(node).ready().ports] == [None, 6]


def test_a_counter_that_refuses_is_left_alone_and_costs_no_other(start, node):
    node.ports[0].break_counter("link_downed")
    node.ports[1].set_counter("link_downed", 2)
    probe = start(node).ready()
    node.ports[0].set_counter("link_downed", 1)
    node.ports[0].set_counter("symbol_error", 5)
    probe.until(lambda: probe.ports[0].counters["symbol_error"] == 5)
    assert [port.counters.get("link_downed") for port in probe.ports] == [None, 2]


def test_a_polling_port_is_down_and_has_no_rate(start, node):
    probe = start(node).ready()
    node.ports[1].polling()
    port = probe.until(lambda: probe.ports[1].state == "down").ports[1]
    assert (port.phys_state, port.rate_gbps, port.width) == ("Polling", None, None)
    assert (port.pci, port.netdev) == (node.ports[1].pci, node.ports[1].netdev)


def test_traffic_counts_four_byte_words_and_a_reset_gives_no_rate(rates):
    assert rates("counters/port_xmit_data", [1000, 3000, 5, 105]) == [None, 4000, None, 200]


def test_a_saturated_or_jumping_counter_gives_no_rate(rates):
    assert rates("counters/port_xmit_data", [7, 2**32 - 1, 2**32 - 1, 9, 2**50]) == [None] * 5


def test_efa_counts_bytes(rates, sysfs, tmp_path):
    sysfs({f"{PORT}/counters/port_xmit_data": "N/A (no PMA)"})
    sysfs({f"{PORT}/link_layer": "Unknown", f"{PORT}/hw_counters/rx_drops": 3})
    (tmp_path / CLASS[1:] / "mlx5_0/device").mkdir()
    (tmp_path / CLASS[1:] / "mlx5_0/device/driver").symlink_to("../../bus/pci/drivers/efa")
    assert rates("hw_counters/tx_bytes", [1000, 3000]) == [None, 1000]
    state, _ = RdmaPort("mlx5_0", 1).read(thorough=True)
    assert (state["link_layer"], state["counters"]) == ("efa", {"rx_drops": 3})


def test_an_adapter_that_vanishes_keeps_its_row_unless_it_was_virtual(sysfs, tmp_path):
    virtual = {f"{CLASS}/mlx5_10/ports/1/state": "1: DOWN", f"{CLASS}/mlx5_10/device/physfn": ""}
    sysfs({**UP, **virtual, f"{CLASS}/mlx5_2/ports/1/state": "4: ACTIVE"})
    ports = Ports(Pace(0.001))
    assert [(state["device"], state["virtual"]) for state, _ in ports.read(30)] == [
        ("mlx5_0", False), ("mlx5_2", False), ("mlx5_10", True),
    ]  # fmt: skip
    shutil.rmtree(tmp_path / CLASS[1:])
    wait_for(lambda: [state["state"] for state, _ in ports.read(30)] == ["down", "down"])


def test_a_card_that_stops_answering_is_unknown_and_holds_nothing_up(sysfs, tmp_path, monkeypatch):
    sysfs(UP)
    ports, file = Ports(Pace(0.001)), tmp_path / PORT[1:] / "state"
    assert ports.read(30)[0][0]["state"] == "active"
    monkeypatch.setattr(module, "SILENT_CARD_S", 0.05)
    file.unlink()
    os.mkfifo(file)
    wait_for(lambda: ports.read(0.01)[0][0]["state"] == "unknown")
    file.write_text("4: ACTIVE")


@given(st.lists(st.none() | st.integers(0, 2**63), max_size=20))
def test_a_rate_is_the_true_one_or_none(counts):
    meter, start = Meter(), int(time.monotonic())
    for beat, (before, count) in enumerate(zip([None, *counts], counts, strict=False)):
        rising = None not in (before, count) and count >= before
        assert meter.rate(count, start + 2.0 * beat) == (
            pytest.approx((count - before) / 2) if rising else None
        )


def test_a_flap_is_counted_once_whichever_counter_saw_it(sysfs):
    sysfs({**UP, f"{PORT}/counters/link_downed": 253})
    port = RdmaPort("mlx5_0", 1)

    def flaps(state, downed):
        sysfs({f"{PORT}/state": state, f"{PORT}/counters/link_downed": downed})
        return port.read(thorough=True)[0]["rises"].get("hour", {}).get("flaps", 0)

    up, down = "4: ACTIVE", "1: DOWN"
    steps = [(up, 253), (down, 254), (up, 254), (down, 255), (up, 255), (down, 255), (up, 0), (up, 2)]
    assert [flaps(*step) for step in steps] == [0, 1, 1, 2, 2, 3, 3, 5]
