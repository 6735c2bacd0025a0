"""A node's services: real processes, which hold the GPUs' device files as their namesakes do."""

import shlex
import shutil
import subprocess

PERSISTENCED, FABRIC_MANAGER, SLURMD = "nvidia-persistenced", "nvidia-fabricmanager", "slurmd"
PROCESS_NAMES = {
    PERSISTENCED: "nvidia-persistenced",
    FABRIC_MANAGER: "nv-fabricmanager",
    "nvidia-dcgm": "nv-hostengine",
    "dcgm-exporter": "dcgm-exporter",
}
ENABLED = (PERSISTENCED, FABRIC_MANAGER, SLURMD)
FIRST_DESCRIPTOR = 20


class Holder:
    """A shell under a daemon's name, which opens and closes files when told, and ends with the lab."""

    def __init__(self, program):
        self._program = program
        self._process = None
        self._held = []
        program.symlink_to(shutil.which("bash"))

    @property
    def pid(self):
        return self._process.pid if self._process and self._process.poll() is None else None

    @property
    def failed(self):
        return bool(self._process and not self.pid)

    def start(self):
        self.stop()
        obey = 'while read -r order; do eval "$order"; echo; done'
        self._process = subprocess.Popen(
            [self._program, "--norc", "-c", obey],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={},
            start_new_session=True,
        )

    def stop(self):
        if self._process:
            with self._process:
                self._process.kill()
        self._process, self._held = None, []

    def hold(self, paths):
        if self.pid and paths != self._held:
            orders = [f"exec {n}<&-" for n, _ in enumerate(self._held, FIRST_DESCRIPTOR)]
            orders += [f"exec {n}<{shlex.quote(str(path))}" for n, path in enumerate(paths, FIRST_DESCRIPTOR)]
            self._process.stdin.write(f"{';'.join(orders)}\n".encode())
            self._process.stdout.readline()
            self._held = paths


class Services:
    """DCGM and its exporter are installed and off. They hold every GPU; Fabric Manager holds none.

    nvidia-persistenced holds the GPUs that are in persistence mode, which it sets as it starts and lifts as
    it stops.
    """

    def __init__(self, hardware, folder):
        self._hardware = hardware
        self._holders = {name: Holder(folder / process) for name, process in PROCESS_NAMES.items()}
        self._units = dict(self._holders)
        self.reset()

    def __contains__(self, name):
        return name in self._units

    def pid(self, name):
        return self._units[name].pid if name in self else None

    def state(self, name):
        """As `systemctl is-active` words it."""
        if self.pid(name):
            return "active"
        return "failed" if name in self and self._units[name].failed else "inactive"

    @property
    def running(self):
        return {name for name in self._units if self.pid(name)}

    def enable(self, *names):
        """Start them, now and at each boot."""
        self._enabled += names
        for name in names:
            self.start(name)

    def start(self, name):
        if self.pid(name):
            return
        self._units[name].start()
        if name == PERSISTENCED:
            self._set_all(persistence=True)
        if name == FABRIC_MANAGER:
            self._set_all(fabric_state=3, fabric_status=0)
        self.follow_hardware()

    def stop(self, name):
        if name == PERSISTENCED and self.pid(name):
            self._set_all(persistence=False)
        self._units[name].stop()

    def follow_hardware(self):
        gpus = [gpu for gpu in self._hardware.board.read().gpus if gpu.presence == "present"]
        for name, holder in self._holders.items():
            held = [
                gpu for gpu in gpus if name != FABRIC_MANAGER and (gpu.persistence or name != PERSISTENCED)
            ]
            holder.hold([self._hardware.device_file(gpu) for gpu in held])
        if SLURMD in self:
            self._units[SLURMD].detect_gpus()

    def install_slurmd(self, slurmd):
        self._units[SLURMD] = slurmd

    def remove_slurmd(self):
        self._units.pop(SLURMD, None)

    def power_off(self):
        for holder in self._holders.values():
            holder.stop()
        if SLURMD in self:
            self._units[SLURMD].power_off()

    def boot(self):
        for name in self._enabled:
            if name in self:
                self.start(name)

    def reset(self):
        """For hardware that is as new."""
        self.remove_slurmd()
        self._enabled = list(ENABLED)
        for name, holder in self._holders.items():
            if name not in ENABLED:
                holder.stop()
            elif not holder.pid:
                holder.start()
        self.follow_hardware()

    def _set_all(self, **values):
        with self._hardware.board.change() as state:
            for gpu in state.gpus:
                for name, value in values.items():
                    if gpu.cured_by != "nothing" or name == "persistence":
                        setattr(gpu, name, value)
