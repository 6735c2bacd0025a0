"""The whole lab: SSH, Slurm and the nodes' hardware, joined."""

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
        """`SlurmLab.train`, with the job's processes shown on their GPUs until the next reset."""
        job = self.slurm.train(*shape, **options)
        for rank in job.ranks:
            self.nodes[rank.node].occupy(rank.gpu, rank.pid, RANK_MEMORY_BYTES)
        return job
