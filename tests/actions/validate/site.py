"""Running suites against the lab."""

import json

from gpuctl.config.file import load_settings
from tests.actions.repair import site
from tests.lab.waiting import wait_for

# In a job Slurm names the node; over SSH the session's own folder does.
HERE = '${SLURMD_NODENAME:-$(basename "$(dirname "$TMPDIR")")}'


class Site(site.Site):
    def __init__(self, ssh, lab=None):
        super().__init__(ssh, lab)
        self.engineer = ssh.engineer
        self.scratch = self.engineer.write("scratch/.keep", "").parent
        self.configure("")

    def configure(self, text):
        """Programs that a test installs come first on a suite's PATH."""
        path = f"{self.engineer.home}/tools:/usr/bin:/bin"
        self.config = self.engineer.write(
            ".config/gpuctl/config.toml",
            f"{text}\n[suites.all]\nfolder = '{self.scratch}'\nsrun = []\nenv.PATH = '{path}'\n",
        )

    def install(self, name, script="", prints=None):
        if prints is not None:
            script += f"\ncat {self.engineer.write(f'tools/{name}.txt', prints)}"
        return self.engineer.write(f"tools/{name}", f"#!/bin/sh\n{script}\n", 0o755)

    def opened(self, **settings):
        suites = load_settings({}, self.config).suites
        return super().opened(**{"nodes": "gpu-a[01-04],gpu-b01", "suites": suites} | settings)

    def validate(self, nodes, suite, *more):
        """The real command's exit status, its document, and each node's score."""
        done = self.engineer.run(*self.words("validate", nodes, "--suite", suite, "-y", "-o", "json", *more))
        assert done.stdout, done.stderr
        document = json.loads(done.stdout)
        return done.returncode, document, {one["node"]: one.get("score") for one in document["nodes"]}

    def drain(self, name=site.NAME, reason="NHC: \"bad\" $(fan) 'x'"):
        self.lab.slurm.run("scontrol", "update", f"NodeName={name}", "State=DRAIN", f"Reason={reason}")
        return "idle+drain", reason

    def leftovers(self):
        left = [path.name for path in self.scratch.glob("gpuctl.*")]
        if self.lab:
            left += self.lab.slurm.run("squeue", "-h", "-u", self.engineer.name, "-o", "%j").split()
            left += self.lab.slurm.run("scontrol", "-o", "show", "reservation").split("ReservationName=")[1:]
        return left

    def wait_until_tidy(self):
        wait_for(lambda: not self.leftovers(), lambda: f"these to go: {self.leftovers()}")

    def wait_until_running(self):
        wait_for(lambda: list(self.scratch.glob("gpuctl.*/running")), "the suite to run")
