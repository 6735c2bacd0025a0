"""Small outputs in the real tools' forms, and the way to inspect them."""

import json
import tempfile
from pathlib import Path

import msgspec

from gpuctl.findings.thresholds import Thresholds
from gpuctl.monitor.offline import inspect_dumps
from gpuctl.sources.dumps.scanner import read_dump
from gpuctl.views.inspection import inspection_document, inspection_lines

LOST = "NVRM: Xid (PCI:0000:5d:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
APP = "NVRM: Xid (PCI:0000:19:00): 13, pid=7, name=python, Graphics Exception: ESR 0x57c730=0xc04000b"
DMESG = (
    f"[Fri Aug 30 11:43:09 2024] docker0: port 1 entered disabled state\n[Fri Aug 30 11:43:10 2024] {LOST}\n"
)


def xml(*gpus):
    body = "".join(
        f'\t<gpu id="00000000:{0x19 + at:02X}:00.0">\n\t\t{one}\n\t</gpu>\n' for at, one in enumerate(gpus)
    )
    return (
        '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>\n'
        f"\t<driver_version>550.120</driver_version>\n\t<attached_gpus>{len(gpus)}</attached_gpus>\n"
        f"{body}</nvidia_smi_log>\n"
    )


XML = xml("<temperature><gpu_temp>61 C</gpu_temp></temperature>", "<uuid>GPU-b</uuid>")
QUERY = """
==============NVSMI LOG==============

Timestamp                                 : Fri Aug 30 11:50:00 2024
Driver Version                            : 550.120

Attached GPUs                             : 1
GPU 00000000:19:00.0
    Product Name                          : NVIDIA A10
    Remapped Rows
        Correctable Error                 : 0
        Uncorrectable Error               : 2
        Pending                           : Yes
        Remapping Failure Occurred        : No
    Processes                             : None
"""
CSV = "index, pci.bus_id, memory.used [MiB], power.draw [W]\n0, 00000000:19:00.0, 512 MiB, 70.25 W\n"
IBSTAT = (
    "CA 'mlx5_0'\n\tNumber of ports: 1\n\tPort 1:\n\t\tState: Initializing\n\t\tPhysical state: LinkUp\n"
    "\t\tRate: 400\n\t\tLink layer: InfiniBand\n"
)
_NODE = {"name": "gpu-a01", "state": ["IDLE"], "gres": "gpu:8", "gres_used": "gpu:0"}
SLURM = json.dumps({"nodes": [_NODE, {**_NODE, "name": "gpu-a02", "state": ["DOWN"]}]}, indent=2) + "\n"
JOB_LOG = "step 9 loss 2.1\n[rank13]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
EACH = (XML, QUERY, CSV, DMESG, IBSTAT, SLURM, JOB_LOG)


def prefixed(host, text):
    return "".join(f"{host}: {line}\n" for line in text.splitlines())


def inspected(*paths):
    """The JSON, and under `text` the report."""
    inspection = inspect_dumps([read_dump(str(path)) for path in paths], Thresholds())
    text = "\n".join(line.plain for line in inspection_lines(inspection, None))
    return {**json.loads(msgspec.json.encode(inspection_document(inspection))), "text": text}


def pasted(*contents):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return inspected(*paths)


def rules(document):
    return sorted((one["rule"], *one["nodes"]) for one in document["findings"])


def facts(document):
    """All that does not depend on the file's name or on the time of the test."""
    return document["nodes"], document["jobs"], rules(document), [file["notes"] for file in document["files"]]
