"""A server's network ports, and the PCIe tree that joins them to its GPUs."""

from functools import cache

from gpuctl.demo.state.boards import GPUS_PER_NODE, Board, pci_address
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.services import FABRIC_MANAGER
from gpuctl.model.interconnect import DeviceKind, FabricManager, Interconnect, PciDevice
from gpuctl.model.port import HOUR_S, Gid, PortState, Rises

_QUIET = Rises(HOUR_S)
_AER = {"correctable": 0, "nonfatal": 0, "fatal": 0}
_COUNTERS = {
    "infiniband": dict.fromkeys(
        (
            "symbol_error", "link_error_recovery", "link_downed", "port_rcv_errors", "port_xmit_discards",
            "local_link_integrity_errors", "excessive_buffer_overrun_errors",
        ),
        0,
    ),
    "ethernet": dict.fromkeys(("local_ack_timeout_err", "rnr_nak_retry_err", "roce_slow_restart"), 0),
}  # fmt: skip


def build_ports(board: Board, number: int) -> list[PortState]:
    """`number` is the server's place in the fleet, from which its addresses come."""
    nic, ports = board.nic, []
    roce = nic.link_layer == "ethernet"
    for rail, bus in enumerate(board.buses):
        gid = Gid(3, f"10.{100 + rail}.{number // 250}.{number % 250 + 1}")
        port = PortState(
            f"mlx5_{rail}", 1, nic.link_layer, "active", "LinkUp", nic.gbps, 4, pci_address(bus + 1),
            netdev=f"enp{bus + 1}s0np0" if roce else f"ibp{bus + 1}s0", netdev_up=True,
            mtu=9000 if roce else 4092, counters=_COUNTERS[nic.link_layer], rises=_QUIET, was_up=True,
            guid=None if roce else f"a088c20300{0x4A0000 + number * 64 + rail * 8:06x}",
            gids=(gid,) if roce else None, driver="mlx5_core", firmware=nic.firmware, board_id=nic.board_id,
        )  # fmt: skip
        ports.append(port)
    return ports


def interconnect_of(machine: Machine) -> Interconnect:
    board = machine.board
    return Interconnect(
        _tree(board.buses, board.gpus_per_switch, board.nvswitch_buses, board.pcie_gen),
        watched_s=HOUR_S,
        fabric_manager=FabricManager(FABRIC_MANAGER in machine.services, machine.host.driver),
        peermem=True,
        open_driver=True,
        settled=True,
    )


@cache
def _tree(
    buses: tuple[int, ...], sharing: int, nvswitches: tuple[int, ...], gen: int
) -> tuple[PciDevice, ...]:
    """Half of the GPUs hang from each socket."""

    def device(bus: int, kind: DeviceKind, place: int, *above: str) -> PciDevice:
        live = kind != "gpu"  # A GPU's link is among its readings.
        return PciDevice(
            pci_address(bus), kind, 2 * place // GPUS_PER_NODE, f"0000:{buses[place] - 3:02x}", above,
            gen=gen if live else None, width=16 if live else None, gen_max=gen, width_max=16,
            errors=_AER, rises=_QUIET, acs=False, translated=False,
        )  # fmt: skip

    devices = [
        PciDevice(
            pci_address(bus), "nvswitch", 0, f"0000:{nvswitches[0] - 1:02x}", (), 3, 2, 3, 2, _AER, _QUIET
        )
        for bus in nvswitches
    ]
    for first in range(0, len(buses), sharing):
        devices.append(switch := device(buses[first] - 2, "switch", first))
        for bus in buses[first : first + sharing]:
            devices += device(bus, "gpu", first, switch.pci), device(bus + 1, "nic", first, switch.pci)
    return tuple(sorted(devices, key=lambda one: one.pci))
