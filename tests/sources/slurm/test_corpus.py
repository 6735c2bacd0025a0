"""Every published Slurm file, against values copied from the file's own text (model-labelled)."""

import json
import re

import pytest

from gpuctl.model.hostlist import expand
from gpuctl.model.scheduling import Gres, Partition
from gpuctl.sources.slurm import replies, scontrol
from gpuctl.sources.slurm.gres import gpus_in_tres, parse_gres
from gpuctl.sources.slurm.holdings import read_holdings
from gpuctl.sources.slurm.ids import JobId, parse_job_id
from gpuctl.sources.slurm.states import job_state, node_state
from tests.sources.slurm.samples import CORPUS_FAILURES, held, record, utc

V44 = "rest_v0.0.44_slurm25.11_"
COVERED = set(CORPUS_FAILURES)


def files(table):
    """Runs a test on each file named in the table, with the file's `text` and what is `expected` of it."""
    COVERED.update(table)
    return pytest.mark.parametrize(("text", "expected"), table.items(), ids=list(table), indirect=["text"])


@pytest.fixture
def text(request, corpus):
    return (corpus / "slurm" / request.param).read_text()


def envelope(text, noun):
    """Two files hold one bare record."""
    whole = "errors" in json.loads(text)
    return replies.read_envelope((text if whole else f'{{"{noun}": [{text}]}}').encode())


def brief(*values):
    return " ".join(str(value) for value in values if value not in (None, "", {}))


def gres(entries):
    return ",".join(f"{e.count}x{e.mig_profile or e.type or 'gpu'}{list(e.indices) or ''}" for e in entries)


def node_line(node):
    used = gres(node.gres_used)
    reason = node.reason and f"({node.reason}, {node.reason_by}, {node.reason_at:.0f})"
    return brief(node.name, node.state, *sorted(node.flags), gres(node.gres), used and f"used {used}", reason)


A100, H100 = "nvidia_a100_80gb_pcie", "nvidia_h100_80gb_hbm3"


@files(
    {
        "sinfo-json_v0.0.37.json": [
            "cs2.example.company.com mixed",
            "cs3.example.company.com idle",
            "cs4.example.company.com allocated",
            "cs5.example.company.com down",
        ],
        "sinfo-json_v0.0.37_down-drain.json": [
            "test-node-1 down not_responding 1xgpu (Not responding, root, 1667084449)",
            "test-node-2 down drain (Sanity Check Failed, root, 1679695882)",
        ],
        "rest_v0.0.38_slurm22.05_nodes.json": [
            "naboo145 drained drain (Kill task failed, root, 1723077306)",
            "naboo146 drained drain (Kill task failed, root, 1722748927)",
            "naboo147 allocated",
        ],
        "copyleft/rest_v0.0.39_slurm23.02_nodes.json": [
            "cn001 allocated",
            "cn051 drained drain (ECC memory error, root, 1727343318)",
            "cn082 idle",
            "cn084 down (CPU dead, root, 1727343324)",
        ],
        "copyleft/rest_v0.0.40_slurm23.11_nodes.json": ["cn1 mixed"],
        "copyleft/rest_v0.0.40_slurm23.11_nodes_real-h100-mig-drained.json": [
            "dtn1 down not_responding (Not responding, slurm, 1710797454)",
            "dtn2 down not_responding (Not responding, slurm, 1710797454)",
            f"n0160 allocated 1x{A100} used 1x{A100}[0]",
            "n0161 allocated 21x1g.10gb used 1x1g.10gb[0]",
            "n0162 mixed 21x1g.10gb used 9x1g.10gb[0, 1, 2, 3, 5, 6, 7, 8, 9]",
            "n0163 allocated 21x1g.10gb used 5x1g.10gb[0, 1, 2, 3, 4]",
            f"n0164 drained drain 3x{A100} (Kill task failed, root, 1722018902)",
            "n0397 allocated",
            "n0398 allocated",
            "n0399 allocated",
            f"n0999 drained drain 4x{H100} (gpu_board, root, 1722024275)",
            f"n1000 mixed 8x{H100}",
        ],
        "rest_slurm24.05_one-node_h100-dynamic.json": [f"worker-1 idle 1x{H100}"],
        "rest_v0.0.41_slurm24.05_nodes.json": ["cn001 idle"],
        "rest_v0.0.41_slurm24.11_nodes.json": [
            "cn1 down (CPU dead, slurm, 1763370733)",
            "cn2 allocated",
            "cn3 mixed",
            "cn4 drained drain (ECC memory error, slurm, 1763370733)",
            "ia1 idle 2xh100,4xh200",
            "ia2 idle 2xh100,4xh200",
        ],
        "rest_v0.0.42_slurm24.11_nodes.json": [
            "cn1 idle",
            "cn2 idle",
            "cn3 down (CPU dead, slurm, 1763370725)",
            "cn4 drained drain (ECC memory error, slurm, 1763370725)",
            "ia1 idle completing 2xh100,4xh200",
            "ia2 idle 2xh100,4xh200",
        ],
        V44 + "node-draining.json": ["cn1 draining drain (ECC memory error, root, 1762783719)"],
        V44 + "node-planned.json": ["gpu2 idle planned 4xh100"],
        V44 + "node-with-gpus-model-mixed.json": ["gpu1 mixed 4xh100 used 1xh100[0]"],
        V44 + "nodes.json": [
            "cn1 drained drain (ECC memory error, slurm, 1763321769)",
            "cn2 down (CPU dead, slurm, 1763321769)",
            "cn3 allocated",
            "cn4 mixed",
            "gpu1 idle 4xh100",
            "gpu2 idle 4xh100",
            "gpu3 idle 4xgpu",
            "gpu4 idle 4xgpu",
        ],
    }
)
def test_nodes_in_json(text, expected):
    assert [node_line(node) for node in replies.read_nodes(envelope(text, "nodes")).items] == expected


FOUR, SIX = [0, 1, 2, 3], [0, 1, 2, 3, 4, 5]


@files(
    {  # id, user, state, nodes listed, GPUs, reason, GRES indices
        "rest_v0.0.38_slurm22.05_jobs.json": [
            "20464 user01 running 1 0",
            "20468 user01 running 1 0",
            "23772 user01 completed 1 0",
        ],
        "copyleft/rest_v0.0.39_slurm23.02_jobs.json": [
            "307 user02 completed 64 0",
            "310 user01 running 16 0",
            "326 user03 pending 0 0 Resources",
            "327 user04 pending 0 0 Priority",
        ],
        "copyleft/rest_v0.0.40_slurm23.11_jobs.json": [
            "671 user02 pending 0 0 Priority",
            "717 user03 completed 1 0",
            "808 user03 pending 0 0 ReqNodeNotAvail, UnavailableNodes:cn[1-4]",
            "816 user01 running 1 0",
        ],
        "copyleft/rest_v0.0.40_slurm23.11_jobs_real-array.json": [
            "7725337_411 user001 running 1 0",
            "7725337_[412-9999] user001 pending 0 0 Resources",
        ],
        "rest_slurmdb_job_unsorted-hostlist.json": ["349 root completed 2 0"],
        "rest_v0.0.41_slurm24.05_job-gpus-multi-nodes.json": [
            f"11 user01 running 2 8 {{'gpu1': {FOUR}, 'gpu2': {FOUR}}}"
        ],
        "rest_v0.0.41_slurm24.05_jobs.json": [
            "649717 user02 failed 1 0 TimeLimit",
            "649718 user04 completed 1 0",
            "649719 user01 failed 1 0 NonZeroExitCode",
            "649722 user02 running 1 0",
            "649730 user03 pending 0 0 BeginTime",
        ],
        "rest_v0.0.42_slurm24.11_job-gpus-multi-nodes.json": [
            f"6371 user01 running 2 12 {{'ia1': {SIX}, 'ia2': {SIX}}}"
        ],
        "rest_v0.0.42_slurm24.11_jobs.json": [
            "6355 user02 cancelled 1 1",
            "6357 user01 failed 1 0 TimeLimit",
            "6358 user01 completed 1 0",
            "6359 user01 failed 1 0 NonZeroExitCode",
            "6360 user01 running 1 0",
        ],
        V44 + "job-gpus-multi-nodes.json": [f"5679 user01 running 2 8 {{'gpu1': {FOUR}, 'gpu2': {FOUR}}}"],
        V44 + "job-gpus-multi-types.json": ["4716 user01 running 1 1 {'gpu1': [0]}"],
        V44 + "job-gpus-pending.json": ["4965 user01 pending 0 4 BeginTime"],
        V44 + "job-gpus-per-task.json": ["5512 user01 running 1 4 {'gpu1': [0, 1, 2, 3]}"],
        V44 + "jobs.json": [
            "5736 user01 cancelled 1 4",
            "5737 user02 failed 1 0 TimeLimit",
            "5738 user02 completed 1 0",
            "5739 user02 failed 1 0 NonZeroExitCode",
            "5745 user02 running 1 0",
        ],
    }
)
def test_jobs_in_json(text, expected):
    jobs = replies.read_jobs(envelope(text, "jobs")).items
    lines = [brief(j.id, j.user, j.state, len(j.nodes), j.gpus_total, j.reason, held(j)) for j in jobs]
    assert lines == expected


@files(
    {
        V44 + "job-gpus-multi-types.json": {
            "aliases": ("sDXHK9Q1FRTT00",),
            "output": "/home/user01/slurm-4716.out",
            "account": "acoustic",
            "partition": "gpu",
            "gpu_type": "h100",
            "started_at": 1762783613,
            "ends_at": 1762783673,
            "requeueable": True,
        },
        "rest_slurmdb_job_unsorted-hostlist.json": {"nodes": ("worker-1", "worker-0")},
        "rest_v0.0.42_slurm24.11_job-gpus-multi-nodes.json": {"gpu_type": "h100,h200", "node_count": 2},
        "copyleft/rest_v0.0.40_slurm23.11_jobs_real-array.json": {"aliases": ("7745162",)},
    }
)
def test_details_of_a_job_in_json(text, expected):
    job = replies.read_jobs(envelope(text, "jobs")).items[0]
    assert {field: getattr(job, field) for field in expected} == expected


@files({V44 + "partitions.json": (Partition("normal"), Partition("gpu"))})
def test_partitions_in_json(text, expected):
    assert replies.read_partitions(envelope(text, "partitions")) == expected


@files({V44 + "reservations.json": ()})
def test_reservations_in_json(text, expected):
    assert replies.read_reservations(envelope(text, "reservations")) == expected


@files({"scontrol-show-node_20.11_gpu.txt": ["", "8xrtx8000", "8xv100", "8xnot-an-existing-gpu", ""]})
def test_nodes_from_scontrol(text, expected):
    nodes = scontrol.read_nodes(text, mark="").items
    assert [gres(node.gres) for node in nodes] == expected
    assert {(node.state, node.booted_at, node.version, len(node.partitions)) for node in nodes} == {
        ("mixed", utc("2021-08-04T12:45:29"), "20.11.8", 8)
    }


DEMO = ("2024-09-25T01:53:54", "2024-09-25T01:54:11")
EIGHT_NODES = [f"node{number}" for number in (1433, 1787, 1795, 1854, 1889, 1890, 1968, 1969)]


@files(
    {
        "scontrol-show-job-d_main-array-job.txt": [
            ("30214", "demo_ods", *DEMO, {"node1751": FOUR}),
            ("31214", "demo_ods2", *DEMO, {"node1751": [5, 6, 7]}),
        ],
        "scontrol-show-job-d_multi-node.txt": [
            (
                *("8401413", "slurm_job_name", "2024-11-12T17:16:23", "2024-11-12T17:52:38"),
                {node: [*range(8)] for node in EIGHT_NODES},
            )
        ],
        "scontrol-show-job-d_no-gpus.txt": [("30214", "demo_ods", *DEMO, {})],
        "scontrol-show-job-d_some-gpus.txt": [("30214", "demo_ods", *DEMO, {"node1751": FOUR})],
        "scontrol-show-job-o_pending-gpu.txt": [
            ("1879824", "chai_ab_ag_champloo", "2025-10-23T10:01:23", "2025-10-23T13:15:20", {}),
            ("1903070", "chai_ab_ag_champloo", "2025-10-23T10:01:25", "2025-10-23T19:50:41", {}),
            ("2066283", "OOD Code Server", "2025-10-23T10:20:09", "2025-10-24T11:50:00", {}),
        ],
    }
)
def test_held_gpus_from_scontrol(text, expected):
    nodes = ("node1751", *EIGHT_NODES)
    queue = [
        record(number, name=name, submitted_at=utc(submitted), started_at=utc(started), nodes=nodes)
        for number, name, submitted, started, _ in expected
    ]
    holdings = read_holdings(text, "", queue)
    assert [held(job.to_job(holdings[job.number])) for job in queue] == [row[-1] for row in expected]


@files({"scontrol-show-partition_3140-nodes.txt": [(True, 3140), (False, 1469), (False, 3140)]})
def test_partitions_from_scontrol(text, expected):
    sizes = [len(set(expand(hostlist))) for hostlist in re.findall(r" Nodes=(\S+)", text)]
    partitions = scontrol.read_partitions(text)
    assert [(each.name, each.up) for each in partitions] == [(f"partition{n}", True) for n in (1, 2, 3)]
    assert [(each.default, size) for each, size in zip(partitions, sizes, strict=True)] == expected


@files(
    {  # nodes under a switch, nodes in a block, and one node's place
        "topology-tree.conf": (16, 0, "hpcbench-hpc-45", "sw02"),
        "topology-tree_oci.conf": (96, 0, "srv5208", "switch.1.10"),
        "topology-block.conf": (0, 72, "hpcbench-hpc-71", "block_5e797fc6-0f46-421a-8724-0e102c0f724b"),
        "topology-block_nvl.conf": (0, 96, "srv3201", "rack32"),
    }
)
def test_topology(text, expected):
    topology = scontrol.read_topology(text)
    node = expected[2]
    place = (topology.switches | topology.blocks)[node]
    assert (len(topology.switches), len(topology.blocks), node, place) == expected


# gpuctl never asks for the forms below, so their fields go through its field readers.


def sinfo_line(total, used, state):
    state, flags = node_state(state)
    indices = "".join(str(index) for entry in parse_gres(used) for index in entry.indices)
    return brief(sum(entry.count for entry in parse_gres(total)), indices or "-", state, *sorted(flags))


@files(
    {
        "sinfo-O_a100_many-gres_state-suffixes.txt": [
            *["4 0123 mixed planned"] * 2,
            "4 01 mixed planned",
            *["4 0123 allocated"] * 2,
            "4 03 mixed planned",
            "4 013 mixed planned",
            "4 0123 draining drain reboot_pending",
            "2 01 allocated",
            "2 01 mixed",
            "2 01 mixed planned",
            "2 01 draining drain reboot_pending",
            "2 01 allocated completing",
            "2 - drained drain not_responding",
            "2 - idle",
            "2 - idle reserved",
            "0 - idle",
            "0 - mixed",
            "3 012 mixed",
            "3 012 allocated",
            "3 02 mixed",
            "3 012 mixed planned",
        ],
        "sinfo-O_gres-gresused_padded.txt": [
            "8 - idle",
            "8 01234567 allocated",
            *["8 01234567 mixed"] * 5,
            "8 - idle",
            "8 - drained drain maintenance",
            "8 01234567 mixed",
        ],
    }
)
def test_sinfo_columns(text, expected):
    rows = [line.replace("|", " ").split() for line in text.splitlines()]
    assert [sinfo_line(row[1], row[2], row[5 if "|" in text else 3]) for row in rows] == expected


@files(
    {
        "sinfo-all-fields_pipe.txt": [
            *["8 - drained drain not_responding"] * 2,
            "8 - allocated",
            "2 - allocated",
        ]
    }
)
def test_sinfo_with_all_fields(text, expected):
    rows = [line.split("|") for line in text.splitlines()[1:]]
    assert [sinfo_line(row[27], "", row[37].strip()) for row in rows] == expected


@files(
    {
        "squeue_gpu-jobs.txt": [
            (JobId(45704744), "running", 1, 0, 2),
            (JobId(42953390, "320"), "running", 1, 1, 1),
            (JobId(42956774, "3"), "running", 32, 8, 256),
            (JobId(22783212), "pending", 0, 0, 0),
            (JobId(42271120, "[7-8%1]"), "pending", 0, 8, 160),
        ]
    }
)
def test_squeue_columns(text, expected):
    rows = [line.split("|#") for line in text.splitlines()]
    assert [
        (
            parse_job_id(r[2]),
            job_state([r[9]])[0],
            len(expand(r[15])),
            gpus_in_tres(r[0]),
            gpus_in_tres(r[28]),
        )
        for r in rows
    ] == expected


@files(
    {
        "sacct_newline-inside-field.txt": [
            (JobId(200131, step="0"), "cancelled", 256, 2048),
            (JobId(201729), "failed", 128, 1024),
            (JobId(201844), "pending", 32, 256),
            (JobId(201729, step="batch"), "failed", 1, 8),
        ]
    }
)
def test_sacct_columns(text, expected):
    header, *lines = (line.split("|#") for line in text.replace("\n |#", "|#").splitlines())
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert [
        (
            parse_job_id(row["JobID"]),
            job_state([row["State"]])[0],
            len(expand(row["NodeList"])),
            gpus_in_tres(row["AllocTRES"]),
        )
        for row in rows
    ] == expected


@files({V44 + "slurmdb-job-gpus-completed.json": (("completed", "COMPLETED"), ("gpu1",), ())})
def test_an_accounting_record(text, expected):
    (job,) = json.loads(text)["jobs"]
    assert (
        job_state(job["state"]["current"]),
        expand(job["nodes"]),
        parse_gres(job["used_gres"]),
    ) == expected


@files(
    {
        "slurmd-G_h100-mig.excerpt.txt": [None] * 2 + ["4g.40gb"] * 2 + ["1g.10gb"] * 6,
        "copyleft/gres-mig-shard.conf": [
            *(None, None, "4g.20gb", "1g.5gb", "1g.5gb", "4g.20gb", "2g.10gb", "1g.5gb"),
            *[None] * 4,
        ],
    }
)
def test_gres_types_name_their_mig_profiles(text, expected):
    kinds = re.findall(r"Name=gpu Type=(\S+)", text)
    entries = parse_gres(",".join(f"gpu:{kind}:1" for kind in kinds))
    assert list(entries) == [Gres(1, *pair) for pair in zip(kinds, expected, strict=True)]


def test_every_file_is_covered(corpus):
    folder = corpus / "slurm"
    assert {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} == COVERED
