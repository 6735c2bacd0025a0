"""The table of MIG instances."""

from gpuctl.model.snapshot import Mig
from gpuctl.views import units
from gpuctl.views.listing import FILTER_ONLY, Column, Listing, node_is_old, reading
from gpuctl.views.tables.gpus import model_name


def _users(_: object, mig: Mig) -> tuple[str, ...]:
    return tuple(dict.fromkeys(process.user for process in mig.processes if process.user))


MIG_INSTANCES = Listing[Mig](
    "mig",
    (
        Column("node", "NODE", lambda _, mig: mig.node.name, 12, "hosts", grows=True),
        Column("gpu", "GPU", lambda _, mig: mig.gpu.index, 3, "number"),
        Column("name", "MODEL", lambda _, mig: mig.gpu.name, 14, show=model_name, priority=4),
        Column("profile", "PROFILE", lambda _, mig: mig.instance.profile, 10, old=node_is_old),
        Column("gi", "GI", lambda _, mig: mig.instance.gi, 2, "number", priority=1),
        Column("ci", "CI", lambda _, mig: mig.instance.ci, 2, "number", priority=2),
        Column("start", "START", lambda _, mig: mig.instance.start, 5, "number", priority=3),
        Column("size", "SIZE", lambda _, mig: mig.instance.size, 4, "number", priority=3),
        reading("util_pct", "UTIL", lambda _, mig: mig.readings.util_pct, 5, units.percent, 1),
        reading("mem_used_bytes", "MEM", lambda _, mig: mig.readings.mem_used_bytes, 9, units.size, 0),
        reading("mem_total_bytes", "OF", lambda _, mig: mig.instance.mem_total_bytes, 9, units.size, 2),
        Column("job", "JOB", lambda _, mig: mig.jobs, 8, old=node_is_old),
        Column("user", "USER", _users, 8, grows=True, old=node_is_old),
        Column("uuid", "UUID", lambda _, mig: mig.instance.uuid, 40, priority=5),
        Column("age_s", "AGE", lambda s, mig: s.gpu_age_s(mig.node), 5, "span", units.span, priority=4),
        Column("pci", "PCI", lambda _, mig: mig.gpu.pci, 12, priority=FILTER_ONLY),
    ),
    rows=lambda snapshot: [mig for node in snapshot.nodes.values() for mig in snapshot.migs(node)],
    key=lambda mig: f"{mig.node.name}:{mig.gpu.pci}/{mig.instance.gi}/{mig.instance.ci}",
    nodes=lambda mig: (mig.node.name,),
)
