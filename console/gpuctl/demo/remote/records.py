"""The records of `scontrol show`, each as its lines."""

from collections.abc import Iterator
from itertools import groupby

from gpuctl.demo.remote import slurm_words as words
from gpuctl.demo.remote.call import Call
from gpuctl.demo.state.boards import KERNEL
from gpuctl.demo.state.job import Job
from gpuctl.demo.state.site import LOGIN, TIME_LIMITS_S, Node, Reservation
from gpuctl.demo.state.workloads import STAFF_ID, TEAMS, UIDS
from gpuctl.model.hostlist import fold

Record = list[str]

_GIDS = {team: 3001 + place for place, team in enumerate(TEAMS)}


def nodes(call: Call) -> Iterator[Record]:
    controller = call.world.controller
    for node in controller.nodes.values():
        machine, board = node.machine, node.machine.board
        types = node.gres
        used = (
            words.held_gres(gres, (d for d in node.holders if machine.devices[d].gres == gres))
            for gres in types
        )
        cpus = sum(words.cpus_per_device(controller.jobs[job]) for job in node.holders.values())
        mem, booted = cpus * words.MIB_PER_CPU, words.moment(call, machine.booted_at)
        memory, features = board.host_mem_mib, f"{board.gres},{'roce' if board.roce else 'ib'},{node.rack}"
        record = [
            f"NodeName={node.name} Arch=x86_64 CoresPerSocket={board.cpus // 4} ",
            f"CPUAlloc={cpus} CPUEfctv={board.cpus} CPUTot={board.cpus} CPULoad={cpus * 0.7:.2f}",
            f"AvailableFeatures={features}",
            f"ActiveFeatures={features}",
            "Gres=" + ",".join(f"gpu:{gres}:{count}(S:0-1)" for gres, count in types.items()),
            "GresDrain=N/A",
            "GresUsed=" + ",".join(used),
            f"NodeAddr={node.name} NodeHostName={node.name} Version={words.VERSION}",
            f"OS=Linux {KERNEL} #88-Ubuntu SMP PREEMPT_DYNAMIC ",
            f"RealMemory={memory} AllocMem={mem} FreeMem={memory - mem} Sockets=2 Boards=1",
            f"State={_node_state(call, node)} ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A",
            f"Partitions={node.partition} ",
            f"BootTime={booted} SlurmdStartTime={booted}",
            f"CfgTRES=cpu={board.cpus},mem={memory}M,billing={board.cpus},gres/gpu={types.total()}",
            "AllocTRES=" + (f"cpu={cpus},mem={mem}M,gres/gpu={len(node.holders)}" if cpus else ""),
            "CurrentWatts=0 AveWatts=0",
        ]
        if reason := node.reason:
            record.append(f"Reason={reason.text} [{reason.user}@{words.moment(call, reason.at)}]")
        yield record


def _node_state(call: Call, node: Node) -> str:
    controller = call.world.controller
    reserved = node.reserved_from <= call.world.now
    full = 0 < len(node.holders) == len(node.machine.devices)
    states = {
        "DOWN" if node.down else "ALLOCATED" if full else "MIXED" if node.holders else "IDLE": True,
        "DRAIN": node.drain,
        "INVALID_REG": node.invalid,
        node.reboot or "": bool(node.reboot),
        "MAINTENANCE": reserved,
        "RESERVED": reserved,
        "NOT_RESPONDING": not node.responding,
        "PLANNED": node.in_service and not node.holders and node.partition in controller.planned,
    }
    return "+".join(state for state, holds in states.items() if holds)


def jobs(call: Call) -> Iterator[Record]:
    now = call.world.now
    for job in call.world.controller.jobs.values():
        work, tres = job.work, words.job_tres(job)
        ran_s = 0 if job.started_at is None else min(now, words.end_time(job) or now) - job.started_at
        uid, gid = UIDS.get(job.user, STAFF_ID), _GIDS.get(work.team, STAFF_ID)
        waits = job.after and job.reason == "Dependency"
        submitted, eligible = words.moment(call, job.submitted_at), words.moment(call, job.eligible_at)
        yield [
            f"JobId={job.id} {_membership(job)}JobName={work.name}",
            *([f"HetJobIdSet={words.ranges(part.id for part in job.components)}"] if job.components else []),
            f"UserId={job.user}({uid}) GroupId={work.team}({gid}) MCS_label=N/A",
            f"Priority={0 if job.held else job.priority} Nice=0 Account={work.team} QOS=normal",
            f"JobState={job.state} Reason={job.reason.replace(' ', '_')} Dependency="
            + (f"afterany:{job.after.id}(unfulfilled)" if job.after and waits else "(null)"),
            f"Requeue=1 Restarts={job.restarts} BatchFlag=1 Reboot=0 ExitCode={int(job.state == 'FAILED')}:0",
            f"RunTime={words.span(ran_s)} TimeLimit={words.span(work.limit_s)} TimeMin=N/A",
            f"SubmitTime={submitted} EligibleTime={'Unknown' if waits or job.held else eligible}",
            f"StartTime={words.moment(call, words.start_time(job, now))} "
            f"EndTime={words.moment(call, words.end_time(job))} Deadline=N/A",
            f"Partition={work.partition} AllocNode:Sid={LOGIN}:{uid * 17}",
            f"NodeList={words.hostlist(job.devices)}",
            f"NumNodes={work.nodes} NumCPUs={job.gpus * words.cpus_per_device(job)} NumTasks={job.gpus} "
            f"CPUs/Task={words.cpus_per_device(job)} ReqB:S:C:T=0:0:*:*",
            f"ReqTRES={tres}",
            f"AllocTRES={tres if job.devices else '(null)'}",
            *_allocation(job),
            f"MinCPUsNode={words.cpus_per_device(job)} MinMemoryCPU={words.MIB_PER_CPU}M MinTmpDiskNode=0",
            f"Command={words.script(job)}",
            f"WorkDir={words.work_dir(job)}",
            f"StdErr={words.output(job)}",
            "StdIn=/dev/null",
            f"StdOut={words.output(job)}",
            f"TresPerNode={words.tres_per_node(job)}",
        ]


def _membership(job: Job) -> str:
    if job.components:
        return f"HetJobId={job.components[0].id} HetJobOffset={job.components.index(job)} "
    if job.work.array:
        tasks, throttle = words.array_tasks(job), job.work.array[1]
        return f"ArrayJobId={job.array_id} ArrayTaskId={tasks} ArrayTaskThrottle={throttle} "
    return ""


def _allocation(job: Job) -> Iterator[str]:
    """Neighbours on which the job holds the same devices share a line."""
    if job.devices:
        yield f"JOB_GRES=gpu:{job.gres}:{job.gpus}"
    each = words.cpus_per_device(job)
    for devices, alike in groupby(job.devices, job.devices.__getitem__):
        cpus = [device * each + cpu for device in devices for cpu in range(each)]
        yield (
            f"  Nodes={words.hostlist(alike)} CPU_IDs={words.ranges(cpus)} "
            f"Mem={len(cpus) * words.MIB_PER_CPU} GRES={words.held_gres(job.gres, devices)}"
        )


def partitions(call: Call) -> Iterator[Record]:
    for name, members in call.world.controller.partitions.items():
        cpus = sum(node.machine.board.cpus for node in members)
        yield [
            f"PartitionName={name}",
            "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
            f"AllocNodes=ALL Default={'YES' if name == next(iter(TIME_LIMITS_S)) else 'NO'} QoS=N/A",
            f"MaxNodes=UNLIMITED MaxTime={words.span(TIME_LIMITS_S[name])} MinNodes=0",
            f"Nodes={words.hostlist(members)}",
            f"State=UP TotalCPUs={cpus} TotalNodes={len(members)} SelectTypeParameters=NONE",
        ]


def reservations(call: Call) -> Iterator[Record]:
    return (_reservation(call, window) for window in call.world.controller.reservations.values())


def _reservation(call: Call, window: Reservation) -> Record:
    members, now = window.nodes, call.world.now
    cpus = sum(node.machine.board.cpus for node in members)
    return [
        f"ReservationName={window.name} StartTime={words.moment(call, window.starts_at)} "
        f"EndTime={words.moment(call, window.ends_at)} "
        f"Duration={words.span(window.ends_at - window.starts_at)}",
        f"Nodes={words.hostlist(members)} NodeCnt={len(members)} CoreCnt={cpus // 2} Features=(null) "
        "PartitionName=(null) Flags=MAINT,IGNORE_JOBS,SPEC_NODES",
        f"TRES=cpu={cpus}",
        f"Users={window.users} Groups=(null) Accounts=(null) Licenses=(null) "
        f"State={'ACTIVE' if now >= window.starts_at else 'INACTIVE'} BurstBuffer=(null)",
        "MaxStartDelay=(null)",
    ]


def switches(call: Call) -> Iterator[Record]:
    members = call.world.controller.nodes.values()
    leaves = {switch: words.hostlist(below) for switch, below in groupby(members, lambda node: node.switch)}
    for switch, below in leaves.items():
        yield [f"SwitchName={switch} Level=0 LinkSpeed=1 Nodes={below}"]
    yield [f"SwitchName=spine Level=1 LinkSpeed=1 Nodes={words.hostlist(members)} Switches={fold(leaves)}"]
