"""A lab host with stand-in hardware, and the programs, services and power switch that act on it."""

from typing import NamedTuple

from tests.lab.hardware import NodeHardware
from tests.lab.sshd import SshHost
from tests.lab.tools.node import NodeTools
from tests.lab.tools.power import Power
from tests.lab.tools.programs import bin_folder
from tests.lab.tools.services import Services
from tests.lab.users import empty


class Device(NamedTuple):
    """What Slurm hands out: a GPU, or one of its MIG instances."""

    type: str
    slot: int
    gi: int | None = None


class GpuNode(SshHost):
    def __init__(self, sandbox, spec, keys, env, library):
        self.spec = spec
        root = sandbox.make_folder(f"hosts/{spec.name}/sysroot")
        self.hardware = NodeHardware(
            root, spec.name, gpus=1 if spec.mig else spec.gres_count, library=library
        )
        self._partition()
        hardware_env = self.hardware.env()
        hardware_env["PATH"] = f"{sandbox.bin}:{hardware_env['PATH']}"
        if not sandbox.isolated:
            hardware_env["PATH"] = f"{bin_folder(sandbox.folder)}:{hardware_env['PATH']}"
            hardware_env["LAB_NODE"] = spec.name
        super().__init__(sandbox, spec.name, keys, {**env, **hardware_env})
        self._device_links = sandbox.make_folder(f"hosts/{spec.name}/gres")
        self.services = Services(self.hardware, sandbox.make_folder(f"hosts/{spec.name}/services"))
        self.power = Power(self._switch_off, self._switch_on)
        self.tools = NodeTools(self)

    def _partition(self):
        if self.spec.mig:
            self.hardware.set_mig(0, *[self.spec.gres_type] * self.spec.gres_count)

    def devices(self):
        """In the order of Slurm's indexes. To Slurm, a whole GPU is an h100 whatever its model."""
        found = []
        for slot, gpu in enumerate(self.hardware.board.read().gpus):
            if not gpu.mig_mode:
                found.append(Device("h100", slot))
            found += [Device(each.profile, slot, each.gi) for each in gpu.instances if each.compute]
        return found

    def link_devices(self):
        """Tell a training job which device file to open for each of Slurm's indexes."""
        empty(self._device_links)
        gpus = self.hardware.board.read().gpus
        for index, device in enumerate(self.devices()):
            (self._device_links / str(index)).symlink_to(self.hardware.device_file(gpus[device.slot]))

    def occupy(self, index, pid, mem_used_bytes):
        """Put a process on the GPU or MIG instance that Slurm knows by `index`, and make it look busy."""
        _, slot, gi = self.devices()[index]
        if gi is None:
            self.hardware.set(slot, util_pct=95, mem_used_bytes=mem_used_bytes)
        else:
            self.hardware.set_instance(slot, gi, util_pct=95, mem_used_bytes=mem_used_bytes)
        self.hardware.add_process(slot, pid, mem_used_bytes, gi=gi)

    def settle(self):
        """What a driver does by itself."""
        self.hardware.drop_dead_processes()

    def follow_hardware(self):
        self.services.follow_hardware()

    def _switch_off(self):
        self._disturbed = True
        self._sshd.stop()
        self.services.power_off()

    def _switch_on(self):
        self.hardware.reboot()
        self.services.boot()
        self.launch()
        self.wait_until_up()

    def reset(self):
        self.power.reset()
        super().reset()
        self.tools.reset()
        self.hardware.reset()
        self._partition()
        self.services.reset()
        empty(self._device_links)

    def close(self):
        self.power.cancel()
        self.tools.close()
        self.services.remove_slurmd()
        self.services.power_off()
        self.hardware.close()
