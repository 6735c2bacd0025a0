"""A ConnectX adapter with one port, as /sys/class/infiniband shows it. The files are its only state."""

import threading
from pathlib import Path

from tests.lab.hardware.driver import add_pci_device
from tests.lab.hardware.files import link, make_folder, publish, publish_unreadable
from tests.lab.hardware.state import BUSES, Counter

COUNTERS = (
    "VL15_dropped", "excessive_buffer_overrun_errors", "link_downed", "link_error_recovery",
    "local_link_integrity_errors", "port_rcv_constraint_errors", "port_rcv_data", "port_rcv_errors",
    "port_rcv_packets", "port_rcv_remote_physical_errors", "port_rcv_switch_relay_errors",
    "port_xmit_constraint_errors", "port_xmit_data", "port_xmit_discards", "port_xmit_packets",
    "port_xmit_wait", "symbol_error",
)  # fmt: skip
HW_COUNTERS = (
    "local_ack_timeout_err", "out_of_buffer", "out_of_sequence", "packet_seq_err", "rnr_nak_retry_err",
    "roce_slow_restart",
)  # fmt: skip
IDLE_RATE = "10 Gb/sec (4X SDR)"
WORD_BYTES = 4
TICK_S = 0.02


class Port:
    def __init__(self, root: Path, number: int, rate: str) -> None:
        domain, place = divmod(number, len(BUSES))
        self.device = f"mlx5_{number}"
        self.pci = f"{domain:04x}:{BUSES[place] - 1:02x}:00.0"
        self.netdev = f"ibp{BUSES[place] - 1}s0"
        self._root, self._rate = root, rate
        self._folder = root / "sys/class/infiniband" / self.device / "ports/1"
        self._words = {"port_xmit_data": Counter(), "port_rcv_data": Counter()}
        self._stop = threading.Event()
        self._ticker: threading.Thread | None = None

    def install(self) -> None:
        """Makes it a healthy, quiet port, whatever it was."""
        self.stop_traffic()
        pci = add_pci_device(self._root, self.pci, 0x15B3, 0x1021, 0x020700)
        adapter = pci / "infiniband" / self.device
        facts = {
            "board_id": "MT_0000000838",
            "fw_ver": "28.41.1000",
            "hca_type": "MT4129",
            "node_type": "1: CA",
        }
        for name, text in facts.items():
            publish(adapter / name, f"{text}\n")
        make_folder(pci / "net" / self.netdev)
        link(adapter / "device", pci)
        for folder, names in (("counters", COUNTERS), ("hw_counters", HW_COUNTERS)):
            for name in names:
                publish(adapter / "ports/1" / folder / name, "0\n")
        link(self._root / "sys/class/infiniband" / self.device, adapter)
        self._words = {name: Counter() for name in self._words}
        self.write("link_layer", "InfiniBand")
        self.up()

    def write(self, name: str, text: str) -> None:
        """Sets any file of the port, such as `rate` or `link_layer`."""
        publish(self._folder / name, f"{text}\n")

    def up(self) -> None:
        self._set_link("4: ACTIVE", "5: LinkUp", self._rate)

    def init(self) -> None:
        """The cable is up, and no subnet manager has answered."""
        self._set_link("2: INIT", "5: LinkUp", self._rate)

    def polling(self) -> None:
        """Down, and looking for a peer."""
        self._set_link("1: DOWN", "2: Polling", IDLE_RATE)

    def down(self) -> None:
        self._set_link("1: DOWN", "3: Disabled", IDLE_RATE)

    def set_counter(self, name: str, value: int | str) -> None:
        """A number, or text such as `N/A (no PMA)`."""
        publish(self._counter(name), f"{value}\n")

    def break_counter(self, name: str) -> None:
        """Reading it raises OSError."""
        publish_unreadable(self._counter(name), 0o444)

    def traffic(self, tx_bytes_per_s: float, rx_bytes_per_s: float) -> None:
        """A thread of this process advances the counters, so they lag by a tick or more on a busy machine."""
        self.stop_traffic()
        self._words["port_xmit_data"].run_at(tx_bytes_per_s / WORD_BYTES)
        self._words["port_rcv_data"].run_at(rx_bytes_per_s / WORD_BYTES)
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def stop_traffic(self) -> None:
        if self._ticker:
            self._stop.set()
            self._ticker.join()
            self._stop.clear()
            self._ticker = None
            for counter in self._words.values():
                counter.run_at(0)

    def _tick(self) -> None:
        while not self._stop.wait(TICK_S):
            for name, counter in self._words.items():
                self.set_counter(name, int(counter.now()))

    def _set_link(self, state: str, phys_state: str, rate: str) -> None:
        for name, text in (("rate", rate), ("phys_state", phys_state), ("state", state)):
            self.write(name, text)

    def _counter(self, name: str) -> Path:
        if name not in COUNTERS + HW_COUNTERS:
            raise ValueError(f"a port has no counter {name}")
        return self._folder / ("counters" if name in COUNTERS else "hw_counters") / name
