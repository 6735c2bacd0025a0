"""The whole lab: SSH, Slurm and the nodes' hardware, joined."""

from tests.lab.tools.programs import bin_folder
from tests.lab.tools.slurmd import Slurmd

RANK_MEMORY_BYTES = 8 << 30


class Lab:
    def __init__(self, ssh, slurm):
        self.ssh = ssh
        self.slurm = slurm
        self.sandbox = ssh.sandbox
        self.nodes = ssh.nodes
        self.engineers = ssh.engineers
        self.engineer = ssh.engineer
        self.owners = slurm.owners
        self.bmc = bin_folder(self.sandbox.folder) / "bmc"
        """A program that anyone may run, on any host, as `bmc NODE`: it power-cycles even a dead node."""
        for node in self.nodes.values():
            node.services.install_slurmd(Slurmd(slurm, node))
        ssh.head.services.slurm = slurm

    def close(self):
        """Part Slurm from the nodes, so that each can be reset by itself."""
        self.sandbox.stop_commands()
        self.ssh.head.services.slurm = None
        for node in self.nodes.values():
            node.power.cancel()
            node.services.remove_slurmd()

    def options(self, user=None):
        """The options that point gpuctl at the lab."""
        config = (user or self.engineer).home / ".ssh/config"
        return ["-F", str(config), "--scheduler", "slurm", "--login", self.ssh.login.name]

    def gpuctl(self, *words, user=None, **options):
        """Run the real command to its end, as an engineer."""
        return (user or self.engineer).run("gpuctl", *words, *self.options(user), **options)

    def console(self, *words, user=None, **options):
        """`gpuctl top` in a terminal, as an engineer."""
        return (user or self.engineer).terminal("gpuctl", "top", *words, *self.options(user), **options)

    def train(self, *shape, **options):
        """`SlurmLab.train`, with the job's processes shown on their GPUs while they live."""
        for node in self.nodes.values():
            node.link_devices()
        job = self.slurm.train(*shape, **options)
        for rank in job.ranks:
            self.nodes[rank.node].occupy(rank.gpu, rank.pid, RANK_MEMORY_BYTES)
        return job
