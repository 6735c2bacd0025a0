"""The lab's Slurm: munged, slurmdbd, slurmctld, a slurmd for each node, and slurmrestd."""

import os
import shlex
import signal

from tests.lab import layout
from tests.lab.accounting import start_accounting
from tests.lab.sandbox import program
from tests.lab.slurm_site import SlurmSite
from tests.lab.training import start_training
from tests.lab.users import empty
from tests.lab.waiting import LabUnavailable, listening, wait_for

CLIENTS = ("sinfo", "squeue", "scontrol", "sbatch", "scancel", "sacct", "sacctmgr", "sdiag")
JOB_IDS_PER_RESET = 1000


class SlurmLab:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.engineer = sandbox.users[layout.ENGINEERS[0]]
        self.owners = [sandbox.users[name] for name in layout.OWNERS]
        self.owner = self.owners[0]
        self.site = site = SlurmSite(sandbox)
        self.version = site.version
        self.conf = site.conf
        self.env = {"SLURM_CONF": str(site.conf)}
        self.bin = self._write_clients()
        self._first_job_id = 1
        self._rest = None
        site.write_configuration(self._first_job_id)
        self._start_munge()
        start_accounting(sandbox, site)
        self.controller = sandbox.daemon(
            "slurmctld",
            [program("slurmctld"), "-D", "-i"],
            user=site.slurm_user,
            host=layout.CONTROLLER,
            env=site.identity(layout.CONTROLLER),
        )
        self.slurmd = {
            name: sandbox.daemon(
                f"slurmd-{name}", [program("slurmd"), "-D", "-N", name], host=name, env=site.identity(name)
            )
            for name in (node.name for node in layout.NODES)
        }
        self._start_cluster()
        self._clean_state = self._state()
        self.token_file = self.engineer.write(site.folder / "token", self.token() + "\n", 0o600)

    def _write_clients(self):
        """Slurm's commands as the engineer runs them, for callers outside the lab, who lack its users."""
        folder = self.sandbox.make_folder("slurm/bin")
        for name in CLIENTS:
            words = shlex.join(self.engineer.argv(program(name), env=self.env, inherit=True))
            (folder / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (folder / name).chmod(0o755)
        return folder

    def _start_munge(self):
        socket = self.site.munge_socket
        key = self.sandbox.root.write(socket.with_name("key"), os.urandom(128), 0o600)
        files = [f"--{kind}-file={socket.with_name(kind)}" for kind in ("pid", "seed")]
        argv = [program("munged"), "-F", f"--socket={socket}", f"--key-file={key}", "--origin=127.0.0.1"]
        munged = self.sandbox.daemon("munged", [*argv, *files])
        munged.start()
        munged.wait_until(socket.exists)

    def _start_cluster(self):
        self._disturbed = False
        self._start_controller()
        for name, slurmd in self.slurmd.items():
            (self.site.spool / name).mkdir()
            slurmd.start()
        for name, slurmd in self.slurmd.items():
            slurmd.wait_until(lambda name=name: self.node_state(name) == "idle")

    def _start_controller(self):
        self.controller.start()
        self.controller.wait_until(lambda: listening(self.site.controller_address, self.site.controller_port))

    def run(self, *command, user=None):
        """The output of a Slurm command that has to succeed. The engineer runs it by default."""
        return (user or self.engineer).check(*command, env=self.env)

    def node_state(self, name):
        """As `sinfo` words it: idle, mixed, draining, drained..."""
        return self.run("sinfo", "-h", "-N", "-n", name, "-o", "%T").split()[0]

    def job_state(self, job):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").partition("\n")[0]

    def sbatch(self, *options, script="sleep 3600", user=None):
        """Submit as a job owner, and give the job's id."""
        return self.run("sbatch", "--parsable", *options, f"--wrap={script}", user=user or self.owner).strip()

    def train(self, nodes="gpu-a01", gpus=8, *options, name="train", user=None):
        """Run a job on a host list, with a process for each of `gpus` GPUs a node. Returns once all run."""
        return start_training(self, nodes, gpus, name, user or self.owner, options)

    def wait_for_job(self, job, state="RUNNING"):
        wait_for(lambda: self.job_state(job) == state, lambda: f"job {job} to be {state}:\n{self._state()}")

    def token(self, user=None, lifespan=86400):
        return self.run("scontrol", "token", f"lifespan={lifespan}", user=user).strip().partition("=")[2]

    @property
    def rest_url(self):
        """slurmrestd's URL. The first use starts it."""
        address, port = self.site.controller_address, self.site.rest_port
        if not self._rest:
            if not self.sandbox.isolated and self.version >= (23, 0):
                raise LabUnavailable("this slurmrestd will not run as Slurm's own user: run as root")
            plugins = "slurmctld" if self.version >= (23, 11) else "v0.0.38"
            self._rest = self.sandbox.daemon(
                "slurmrestd",
                [program("slurmrestd"), "-a", "rest_auth/jwt", "-s", plugins, f"{address}:{port}"],
                user=self.sandbox.users["slurmrestd"],
                env={**self.env, "SLURM_JWT": "daemon"},
            )
            self._rest.start()
            self._rest.wait_until(lambda: listening(address, port))
        return f"http://{address}:{port}"

    def disturb(self):
        """Have the next reset restart everything."""
        self._disturbed = True

    def stop_controller(self):
        """Shut slurmctld down, saving its state. Jobs run on."""
        self._disturbed = True
        self.controller.send(signal.SIGTERM, lambda process: process.name() == "slurmctld")
        wait_for(lambda: not self.controller.processes(), "slurmctld to end")

    def hang_controller(self):
        """slurmctld accepts connections and answers none."""
        self._disturbed = True
        self.controller.send(signal.SIGSTOP)

    def restore_controller(self):
        """Undo `hang_controller` or `stop_controller`."""
        if not self.controller.send(signal.SIGCONT):
            self._start_controller()
        self.controller.wait_until(lambda: self.engineer.run("sinfo", env=self.env).returncode == 0)

    def _state(self):
        return (
            self.run("sinfo", "-ahN", "-o", "%N %P %a %l %T %f %G %E")
            + self.run("squeue", "-ah", "-t", "all", "-o", "%i %T %r")
            + self.run("scontrol", "show", "reservation")
        )

    def reset(self):
        """Idle nodes, and no job or reservation, not even a finished one. Only `sacct` remembers."""
        daemons = [self.controller, *self.slurmd.values()]
        self._disturbed |= self.site.edited()
        if not self._disturbed and all(d.processes() for d in daemons) and self._state() == self._clean_state:
            return
        self.sandbox.thaw()
        for daemon in daemons:
            daemon.stop()
        empty(self.site.state)
        empty(self.site.spool)
        self._first_job_id += JOB_IDS_PER_RESET
        self.site.write_configuration(self._first_job_id)
        self._start_cluster()
