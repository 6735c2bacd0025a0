"""Plants the files that tell of a node's storage, sensors, memory and cloud, as the kernel writes them."""

import os
import stat
import time
import zlib

from tests.lab.hardware.files import make_folder, publish
from tests.lab.room.real_mount import RealMount

NFS_BLOCK = """\
device {source} mounted on {path} with fstype nfs4 statvers=1.1
\topts:\trw,vers=4.1,rsize=1048576,wsize=1048576,hard,proto={proto},timeo=600,retrans=2,sec=sys
\tage:\t13968
\tevents:\t52 226 0 0 1 13 398 0 0 331 0 47 0 0 77 0 0 77 0 0 0 0 0 0 0 0 0
\tbytes:\t11 22 33 44 {read} {written} 55 66\x20
\tRPC iostats version: 1.1  p/v: 100003/4 (nfs)
\txprt:\t{proto} 832 0 1 0 11 6428 6428 0 12154 0 24 26 5726
\tper-op statistics
\t        NULL: 1 1 0 44 24 0 0 0 0
\t        READ: {calls} {sent} 0 207680 1210292152 6 {round_trip_ms} 99999999 0

"""


class Room:
    """Adds to a `NodeHardware`. `close` takes it all away again."""

    def __init__(self, hardware, uid=0):
        """`uid` is whoever will run the probe."""
        self.hardware = hardware
        self._uid = uid
        self._files, self._real, self._mounts = set(), [], []

    def close(self):
        for mount in self._real:
            mount.close()
        for file in self._files:
            file.unlink(missing_ok=True)
            for folder in file.parents:
                if folder == self.hardware.root or not folder.is_dir() or any(folder.iterdir()):
                    break
                folder.rmdir()

    def write(self, path, content):
        publish(self._own(path), f"{content}\n")

    def write_all(self, folder, **files):
        for name, content in files.items():
            self.write(f"{folder}/{name}", content)

    def _own(self, path):
        self._files.add(file := self.hardware.root / path.lstrip("/"))
        make_folder(file.parent)
        return file

    # Storage

    def real_mount(self, kind):
        """A `fuse` or a `tmpfs`, to give to `mount` on this node or on several."""
        folder = self.hardware.root / f"hardware/mounts/{len(self._real)}"
        self._real.append(RealMount(kind, folder, self._uid))
        return self._real[-1]

    def mount(self, path, kind, source, real=None, options="rw"):
        """Without `real` it is a plain folder, whose space is this machine's."""
        if real:
            self._own(path).symlink_to(real.path)
        elif kind != "autofs":
            self.write(f"{path}/.mounted", "")
        device, escaped = zlib.crc32(source.encode()) % 10_000, path.replace(" ", "\\040")
        self._mounts.append(
            f"{len(self._mounts) + 30} 1 0:{device} / {escaped} rw shared:1 - {kind} {source} {options}"
        )
        self.write("/proc/self/mountinfo", "\n".join(self._mounts))

    def unmount(self, path):
        self._mounts = [line for line in self._mounts if line.split()[4] != path]
        self.write("/proc/self/mountinfo", "\n".join(self._mounts))
        self._own(path).unlink()

    def nfs_counts(self, path, source, proto="tcp", read=0, written=0, calls=0, resent=0, round_trip_ms=0):
        counts = {"read": read, "written": written, "calls": calls, "round_trip_ms": round_trip_ms}
        block = NFS_BLOCK.format(source=source, path=path, proto=proto, sent=calls + resent, **counts)
        self.write("/proc/self/mountstats", f"device proc mounted on /proc with fstype proc\n{block}")

    def lustre_target(self, name, *history, home="/proc/fs/lustre", deactivated=False):
        """`name` is like `scratch-OST0003`, and `history` has (seconds ago, state), oldest first."""
        client, server = ("osc", "ost") if "OST" in name else ("mdc", "mds")
        folder, state = f"{home}/{client}/{name}-{client}-ffff9a0c41e3b000", history[-1][1]
        changes = "".join(f"\n - [ {int(time.time() - ago)}, {then} ]" for ago, then in history)
        self.write(f"{folder}/{server}_server_uuid", f"{name}_UUID\t{state}" + "\tDEACTIVATED" * deactivated)
        self.write(f"{folder}/state", f"current_state: {state}\nstate_history:{changes}")

    def lustre_traffic(self, name, read):
        lines = [
            f"{'snapshot_time':35} 1700000000.123456789 secs.nsecs",
            f"{'read_bytes':35} 900 samples [bytes] 1 4194304 {read} 77777777",
            f"{'read':35} 900 samples [usecs] 1 500 9000 123456",
        ]
        self.write(f"/sys/kernel/debug/lustre/llite/{name}-ffff9a0c41e3b000/stats", "\n".join(lines))

    def nvme(self, number=0, state="live", temp_c=38, sectors_read=0, sectors_written=0, busy_ms=0):
        folder = f"/sys/block/nvme{number}n1"
        counts = (7, 0, sectors_read, 5, 9, 0, sectors_written, 6, 0, busy_ms, 8, 0, 0, 0, 0, 0, 0)
        self.write_all(folder, size=7501476528, stat=" ".join(f"{count:8}" for count in counts))
        self.write_all(f"{folder}/device/hwmon{number}", temp1_input=temp_c * 1000 - 150, temp1_max=79850)
        self.write_all(f"{folder}/device", model="SAMSUNG MZQL23T8HCLS-00A07".ljust(40), state=state)

    # The host

    def inlet(self, celsius):
        self.write_all(
            "/sys/class/hwmon/hwmon20", name="nct6775", temp1_label="Inlet", temp1_input=celsius * 1000
        )

    def fan(self, number, rpm, least=0):
        files = {f"fan{number}_min": least, f"fan{number}_input": rpm}
        self.write_all("/sys/class/hwmon/hwmon20", name="nct6775", **files)

    def power_meter(self, watts):
        self.write_all("/sys/class/hwmon/hwmon21/device", name="power_meter", power1_average=watts * 10**6)

    def memory(self, pressure_pct=0, oom_kills=0):
        lines = (f"{kind} avg10=77.00 avg60={share:.2f} avg300=0.01 total=9" for kind, share in
                 (("some", 88), ("full", pressure_pct)))  # fmt: skip
        self.write("/proc/pressure/memory", "\n".join(lines))
        self.write("/proc/vmstat", f"drop_slab 3\noom_kill {oom_kills}\nnuma_pte_updates 4")

    def edac(self, controller=0, corrected=0, uncorrected=0):
        folder = f"/sys/devices/system/edac/mc/mc{controller}"
        label = f"CPU_SrcID#0_MC#{controller}_Chan#0_DIMM#0"
        self.write_all(
            f"{folder}/dimm0", dimm_ce_count=corrected, dimm_ue_count=uncorrected, dimm_label=label
        )
        self.write_all(folder, ce_count=corrected, ue_count=uncorrected)

    def docker_socket(self, mode):
        """Only its node: nothing listens."""
        if not (path := self._own("/run/docker.sock")).exists():
            os.mknod(path, stat.S_IFSOCK)
        path.chmod(mode)

    def dmi(self, vendor, product):
        self.write_all("/sys/class/dmi/id", sys_vendor=vendor, product_name=product)

    def health_log(self, *lines):
        """Steps get the script's time stamp; a line that starts with `|` is DCGM's."""
        stamped = (line if line.startswith("|") else f"2026-03-01 04:05:06 - {line}" for line in lines)
        self.write("/var/log/slurm/chs_health_check.log", "\n".join(stamped))

    def set_driver(self, version):
        with self.hardware.board.change() as state:
            state.driver = version

    def furnish(self):
        """A healthy server with every sensor."""
        self.dmi("Supermicro", "SYS-821GE-TNHR")
        self.nvme()
        self.inlet(22)
        self.fan(1, 9140, least=1000)
        self.power_meter(3200)
        self.memory()
        self.edac()
        self.docker_socket(0o660)
        return self
