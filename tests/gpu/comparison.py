"""Sets the probe's readings against nvidia-smi's. Pure, so that it is tested where there is no GPU."""

from msgspec import Struct
from msgspec.structs import asdict

from gpuctl.model.gpu import CLOCK_REASONS

MIB = 1 << 20

# How far outside the range that nvidia-smi saw a reading may lie, by the last part of its name: the two never
# look at the same instant, and each rounds. Everything else must be within that range, or equal.
TOLERANCES = {
    "util_pct": 15,
    "mem_util_pct": 15,
    "mem_used_bytes": 64 * MIB,
    "mem_total_bytes": MIB,
    "temp_c": 3,
    "mem_temp_c": 3,
    "temp_margin_c": 3,
    "power_w": 25,
    "power_limit_w": 0.5,
    "sm_clock_mhz": 105,
    "speed_bytes_per_s": 1e6,
}


def probe_facts(snapshot, node):
    """By PCI address, under the same names as `smi_facts`."""
    gpus = {}
    for gpu in snapshot.gpus(node):
        state, host = gpu.state, node.report.host
        facts = _flat(state) | _flat(gpu.readings) | {"driver": host.driver, "cuda": host.cuda}
        if (mask := gpu.readings.clock_reasons) is not None:
            facts |= {f"clock_reasons.{name}": bool(int(mask) & bit) for bit, name in CLOCK_REASONS.items()}
        if state.fabric:
            facts["fabric.failed"] = state.fabric.error is not None
        facts["nvlinks_up"] = tuple(link.link for link in state.nvlinks if link.up)
        facts["mig_devices"] = tuple(sorted((mig.gi, mig.ci) for mig in state.mig if mig.ci is not None))
        facts["pids"] = tuple(sorted({process.pid for process in gpu.processes}))
        for link in state.nvlinks:
            facts |= _flat(link, f"nvlink{link.link}.")
        for process in gpu.processes:
            facts |= _flat(process, f"pid{process.pid}.")
        gpus[state.pci] = facts
    for mig in snapshot.migs(node):
        label = f"mig{mig.instance.gi}/{mig.instance.ci}."
        gpus[mig.gpu.pci] |= _flat(mig.instance, label) | _flat(mig.readings, label)
    return gpus


def _flat(struct, prefix=""):
    facts = {}
    for name, value in asdict(struct).items():
        facts |= _flat(value, f"{prefix}{name}.") if isinstance(value, Struct) else {prefix + name: value}
    return facts


def differences(probe, looks):
    """One line for each. `looks` are nvidia-smi's facts from before, during and after the probe's reading."""
    listed = set().union(*looks)
    lines = [f"{pci}: only the probe lists it" for pci in sorted(probe.keys() - listed)]
    lines += [f"{pci}: only nvidia-smi lists it" for pci in sorted(listed - probe.keys())]
    for pci in sorted(listed & probe.keys()):
        views = [look[pci] for look in looks if pci in look]
        # A process that came or went meanwhile is judged by `pids` alone.
        for name in sorted(set.intersection(*map(set, views))):
            ours, theirs = probe[pci].get(name), [view[name] for view in views]
            if not _agrees(ours, theirs, TOLERANCES.get(name.rpartition(".")[2], 0)):
                seen = " or ".join(dict.fromkeys(map(_shown, theirs)))
                lines.append(f"{pci} {name}: the probe has {_shown(ours)}, nvidia-smi {seen}")
    return lines


def _agrees(ours, theirs, tolerance):
    numbers = [value for value in theirs if _is_number(value)]
    if _is_number(ours) and numbers:
        return min(numbers) - tolerance <= ours <= max(numbers) + tolerance
    return ours in theirs


def _is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def _shown(value):
    if value is None:
        return "no value"
    return f"{value:.15g}" if _is_number(value) else str(value)
