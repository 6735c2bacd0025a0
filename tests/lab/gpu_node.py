"""A lab host with stand-in hardware."""

from tests.lab.hardware import NodeHardware
from tests.lab.sshd import SshHost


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
        super().__init__(sandbox, spec.name, keys, {**env, **hardware_env}, commands=root / "bin")

    def _partition(self):
        if self.spec.mig:
            self.hardware.set_mig(0, *[self.spec.gres_type] * self.spec.gres_count)

    def occupy(self, index, pid, mem_used_bytes):
        """Put a process on the GPU or MIG instance that Slurm knows by `index`, and make it look busy."""
        if self.spec.mig:
            gi = self.hardware.gpu(0).instances[index].gi
            self.hardware.add_process(0, pid, mem_used_bytes, gi=gi)
            self.hardware.set_instance(0, gi, util_pct=95, mem_used_bytes=mem_used_bytes)
        else:
            self.hardware.add_process(index, pid, mem_used_bytes)
            self.hardware.set(index, util_pct=95, mem_used_bytes=mem_used_bytes)

    def reset(self):
        super().reset()
        self.hardware.reset()
        self._partition()
