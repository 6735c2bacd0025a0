"""The clusters that the demo can be: one with many faults, or a healthy one with a single fault."""

from typing import NamedTuple

from gpuctl.demo.state import damage
from gpuctl.demo.state.faults import DOUBLE_BIT, FAULTS, FLAPPING, OFF_THE_BUS, Fault
from gpuctl.demo.state.workloads import PRETRAIN, WORKLOADS, Work
from gpuctl.model.errors import UsageError

LEAST_NODES = 32


class Scenario(NamedTuple):
    faults: tuple[Fault, ...]
    biggest_job_nodes: int = PRETRAIN.nodes
    """Of 128."""
    wide_racks: bool = False
    untidy: bool = False
    """A colleague has drained a node, and somebody has forgotten an allocation."""

    @property
    def workloads(self) -> list[Work]:
        return [
            work._replace(nodes=self.biggest_job_nodes) if work.name == PRETRAIN.name else work
            for work in WORKLOADS
            if work.load.util or self.untidy
        ]


_BIGGEST, _ONE_NODE = (PRETRAIN.name,), ("sft-13b",)

BAD_NIGHT = Scenario(FAULTS, untidy=True)
SCENARIOS = {
    "gpu-lost": Scenario((OFF_THE_BUS._replace(at=0),)),
    "xid-48": Scenario((DOUBLE_BIT._replace(at=0),)),
    "remap-failure": Scenario((Fault("no-spare-row", 0, _ONE_NODE, damage.run_out_of_rows),)),
    "hung-job": Scenario((Fault("deadlock", 0, _BIGGEST, damage.deadlock),), biggest_job_nodes=64),
    "slow-steps": Scenario((Fault("clogged", -600, _BIGGEST, damage.clog_a_heat_sink),)),
    "port-flapping": Scenario((FLAPPING._replace(at=-50, under=_BIGGEST),)),
    "cuda-802": Scenario(
        (Fault("no-fabric-manager", -200, _ONE_NODE, damage.fail_fabric_manager, comes_with="reboot"),)
    ),
    "smi-hangs": Scenario((Fault("gsp-timeout", 0, _ONE_NODE, damage.hang_the_firmware),)),
    "leak": Scenario((Fault("leak", -150, _ONE_NODE, damage.outlive_its_job, comes_with="cancel"),)),
    "mig-invalid": Scenario((Fault("reboot", 0, ("course-project",), None, comes_with="reboot"),)),
    "xid-31": Scenario(
        (Fault("bad-address", 0, _BIGGEST, damage.read_a_bad_address, scope="job"),), biggest_job_nodes=40
    ),
    "switch-down": Scenario(
        (Fault("dead-switch", -110, ("video-diffusion-xl",), damage.cut_off, scope="rack"),), wide_racks=True
    ),
    "healthy": Scenario(()),
}


def scenario_named(name: str | None, nodes: int) -> Scenario:
    if name is None:
        return BAD_NIGHT
    if name not in SCENARIOS:
        raise UsageError(f"The demo has no scenario {name[:40]!r}", f"Give one of {', '.join(SCENARIOS)}.")
    if nodes < LEAST_NODES:
        raise UsageError(
            f"A scenario needs at least {LEAST_NODES} nodes, for its fault to stand out",
            "Raise --demo-nodes, or leave it out.",
        )
    return SCENARIOS[name]
