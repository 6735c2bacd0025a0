"""`sbatch` and `srun` as a burn-in uses them. The nodes have nccl-tests and DCGM, and no other benchmark."""

import json
import re
from random import Random

from gpuctl.demo.remote.call import Answer, Call, failure, printed
from gpuctl.demo.remote.scontrol import named_nodes
from gpuctl.demo.state.boards import GPUS_PER_NODE
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.workloads import MINUTE, STAFF, TRAINING, Work

_RUN_S = 2.0
_BYTES = 8 << 30
_NVLINK_EFFICIENCY, _FABRIC_EFFICIENCY = 0.97, 0.93
_HOT_PACE = 0.6
_DIAGNOSTICS = {
    "Deployment": ("Denylist", "NVML Library", "Persistence Mode", "Page Retirement/Row Remap", "Inforom"),
    "Integration": ("PCIe",),
    "Hardware": ("GPU Memory",),
}


def sbatch(call: Call) -> Answer:
    options, controller = _options(call), call.world.controller
    nodes = tuple(filter(None, named_nodes(call, options.get("--nodelist", ""))))
    window, minutes = controller.reservations.get(options.get("--reservation", "")), options.get("--time", "")
    if not (nodes and window and window.nodes.issuperset(nodes) and minutes.isdecimal()):
        return failure("sbatch: error: The demo takes only the jobs of `gpuctl validate`")
    if any(node.gres[nodes[0].machine.board.gres] != GPUS_PER_NODE for node in nodes):
        return failure("sbatch: error: The demo runs no burn-in on MIG instances")
    name, limit_s = options.get("--job-name", "wrap"), int(minutes) * MINUTE
    work = Work(name, STAFF, nodes[0].partition, "burn-in", TRAINING, 2 * limit_s, limit_s, len(nodes))
    job = controller.submit(work, 1, call.world.now, call.user)
    job.nodelist = nodes
    controller.schedule(call.world.now)
    return printed([job.id])


def srun(call: Call) -> Answer:
    options = _options(call)
    number = options.get("--jobid", "")
    job = call.world.controller.jobs.get(int(number)) if number.isdecimal() else None
    nodes = list(filter(None, named_nodes(call, options.get("--nodelist", ""))))
    if not (job and job.state == "RUNNING" and nodes and set(nodes) <= set(job.nodelist)):
        return failure("srun: error: Unable to confirm allocation: Invalid job id specified")
    machines, script = [node.machine for node in nodes], " ".join(call.args)
    if "all_reduce_perf" in script:
        return _all_reduce(machines, Random(f"{call.world.now} {nodes[0].name}"))._replace(takes_s=_RUN_S)
    if level := re.search(r"dcgmi diag -r ([1-4])", script):
        return _diagnose(machines[0], int(level[1]))._replace(takes_s=_RUN_S)
    tool = re.search(r"ib_write_bw|hp[\w-]+\.sh|gpu_burn|nvbandwidth|fio", script)
    return failure(f"gpuctl: 1: {tool[0] if tool else 'the program'}: not found", 127)


def _options(call: Call) -> dict[str, str]:
    return dict(arg.partition("=")[::2] for arg in call.args if arg.startswith("--"))


def _all_reduce(machines: list[Machine], rng: Random) -> Answer:
    """It goes at the pace of its slowest part."""
    board, ranks = machines[0].board, GPUS_PER_NODE * len(machines)
    for machine in machines:
        if any(gpu.status == "lost" for gpu in machine.gpus):
            return printed([f"{machine.name}: Test CUDA failure common.cu:1030 'invalid device ordinal'"], 2)
    peak = board.nvlinks * board.nvlink_bytes_per_s * _NVLINK_EFFICIENCY * (1 if board.hopper else 0.8)
    if len(machines) > 1:
        gbps = min(sum(port.rate_gbps or 0 for port in machine.ports) for machine in machines)
        peak = gbps * 1e9 / 8 * _FABRIC_EFFICIENCY
    pace = min(machine.pace * (_HOT_PACE if machine.badly_cooled else 1) for machine in machines)
    bus = peak * pace * rng.uniform(0.99, 1.01) / 1e9
    algorithm = bus * ranks / (2 * (ranks - 1))
    timing = f"{_BYTES / algorithm / 1e3:9.0f} {algorithm:7.2f} {bus:7.2f} {0:6}"
    places = ((machine, gpu) for machine in machines for gpu in machine.gpus)
    return printed(
        [
            "# Using devices",
            *(
                f"#  Rank {rank:2} Group  0 Pid {machine.last_pid:6} on {machine.name:>10} "
                f"device {gpu.index:2} [0x{gpu.pci[5:7]}] {gpu.name}"
                for rank, (machine, gpu) in enumerate(places)
            ),
            "#",
            "#       size         count      type   redop    root" + "     time   algbw   busbw #wrong" * 2,
            f"{_BYTES:12} {_BYTES // 4:13}     float     sum      -1{timing}{timing}",
            "# Out of bounds values : 0 OK",
            f"# Avg bus bandwidth    : {bus:g} ",
        ]
    )


def _diagnose(machine: Machine, level: int) -> Answer:
    def result(test: str, place: int) -> dict[str, str]:
        gpu, said = machine.gpus[place], None
        if test == "NVML Library" and gpu.status == "lost":
            said = f"GPU {place} is lost"
        elif test == "Page Retirement/Row Remap" and gpu.remaps and gpu.remaps.pending:
            said = f"GPU {place} had memory errors and row remappings are pending"
        elif test == "GPU Memory" and place in machine.badly_cooled:
            said = f"Clocks are being throttled for GPU {place}"
        return {"gpu_id": str(place), "status": "Fail" if said else "Pass"} | (
            {"warnings": said} if said else {}
        )

    places = range(len(machine.gpus))
    categories = [
        {
            "category": name,
            "tests": [{"name": test, "results": [result(test, at) for at in places]} for test in tests],
        }
        for name, tests in list(_DIAGNOSTICS.items())[: 1 if level == 1 else None]
    ]
    text = json.dumps({"DCGM GPU Diagnostic": {"test_categories": categories}}, indent="\t")
    return printed([text], 226 * ('"Fail"' in text))
