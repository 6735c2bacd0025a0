"""What Google's A3 machines need for their GPU network, apart from the NICs themselves."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuctl.findings.fabric.gpudirect import datapath_lacks
from gpuctl.findings.fabric.node_finding import node_finding
from gpuctl.findings.thresholds import Thresholds
from gpuctl.findings.wording import span
from gpuctl.model.a3 import a3_of
from gpuctl.model.finding import Finding
from gpuctl.model.node import Node
from gpuctl.model.snapshot import Snapshot


def a3_findings(node: Node, now: float, thresholds: Thresholds) -> Iterator[Finding]:
    inside = node.report.interconnect
    if not inside.settled or node.report.host.partial or not (a3 := a3_of(node)):
        return
    if small := [
        port for port in node.report.ports if port.state == "active" and 0 < (port.mtu or 0) < a3.mtu
    ]:
        yield node_finding(
            node,
            "small-mtu",
            "warning",
            f"MTU is {small[0].mtu}, not {a3.mtu}",
            "set the MTU of its VPC networks and interfaces",
            [f"{port.netdev} has MTU {port.mtu}; an {a3.name} should have {a3.mtu}" for port in small],
            ports=small,
        )
    if lacking := list(datapath_lacks(a3, inside.datapath)):
        advice = "run `modprobe import-helper`, and check that /dev/aperture_devices is mounted"
        yield node_finding(node, "no-dmabuf", "critical", f"{a3.network} lacks its devices", advice, lacking)


def datapath_findings(snapshot: Snapshot, thresholds: Thresholds) -> Iterator[Finding]:
    """Slurm's prolog starts the manager for jobs of several nodes only."""
    for node in snapshot.nodes.values():
        datapath = node.report.interconnect.datapath
        if not datapath or datapath.manager_running is not False or node.reach != "ok":
            continue
        ages = {
            job.id: snapshot.taken_at - job.started_at
            for job in map(snapshot.jobs.get, node.jobs)
            if job
            and job.state == "running"
            and len(job.nodes) > 1
            and job.gpus_total != 0
            and job.started_at
        }
        needy = {job: age for job, age in ages.items() if age > thresholds.datapath_start_s}
        if needy and not snapshot.schedule_is_old and (a3 := a3_of(node)) and not a3.roce_ports:
            finding = node_finding(
                node,
                "no-datapath",
                "warning",
                "the receive-datapath manager is not running",
                "read the prolog's log and `docker ps -a` on the node, and have the job started again",
                [
                    f"Job {job} has run for {span(age)}, and cannot use {a3.network}"
                    for job, age in needy.items()
                ],
            )
            yield replace(finding, jobs=tuple(needy))
