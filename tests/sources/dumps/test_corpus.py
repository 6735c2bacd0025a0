"""Every published output is read to the values that a plain search of the file finds, or is named unknown."""

import csv
import json
import re
from xml.etree import ElementTree

import pytest

from tests.sources.dumps.pastes import inspected

FOLDERS = ("nvidia-smi-xml", "nvidia-smi-text", "kernel-log", "slurm", "infiniband", "nccl")
OTHER_TOOLS = re.compile(
    r"(load_[dp]mon|topo-|version|lspci|mig-lgi).*"
    r"|(ib_write|ibnetdiscover|ibswinfo|mlxlink|perfquery|sysfs|nccl-tests|hpl_|hpcg_|nvbandwidth).*"
    r"|(sacct|scontrol|sinfo|slurmd|squeue|rest_).*\.txt|.*\.conf"
)
FINDINGS = {
    "_lost.xml": {"gpu-lost", "remap-failed"},
    "ecc-injected": {"remap-failed"},
    "fabric-degraded": {"smi-flag"},
    "gtx-1070_x2": {"pcie-degraded"},
    "row-remap-pending": {"remap-pending"},
    "x8_retired-pages": {"retired-pages"},
    "thermal-slowdown": {"hw-slowdown"},
    "error_unable": {"gpu-unreadable"},
    "some-down": {"port-down"},
    "xid13-31-109": {"xid"},
    "xid13_oom": {"xid-app", "oom-kill", "oom-limit"},
    "xid48": {"xid"},
    "xid145": {"xid"},
    "fallen-off-bus": {"gpu-lost"},
    "xid-unhealthy": {"gpu-lost"},
    "12028": {"sxid"},
    "oom-kill-memcg": {"oom-limit"},
    "carrier-flap": {"logged-flaps"},
    "nccl-warn": {"job-log"},
    "pytorch_": {"job-log"},
}


def number(text, scale=1):
    match = re.match(r"-?\d+(\.\d+)?", text or "")
    return float(match[0]) * scale if match else None


def address(text):
    return text.lower()[-12:]


def check_gpus(document, expected):
    (node,) = document["nodes"]
    assert len(node["gpus"]) == len(expected) > 0
    for gpu, values in zip(node["gpus"], expected, strict=True):
        assert {name: gpu[name] for name in values} == values


def check_xml(text, document):
    root = ElementTree.fromstring(text)
    expected = []
    for gpu in root.iter("gpu"):
        power = gpu.find("gpu_power_readings") if "<gpu_power_r" in text else gpu.find("power_readings")
        power = [] if power is None else power
        draws = [number(one.text) for one in power if one.tag.endswith("power_draw")]
        expected.append(
            {
                "pci": address(gpu.get("id")),
                "name": gpu.findtext("product_name"),
                "uuid": gpu.findtext("uuid"),
                "temp_c": number(gpu.findtext("temperature/gpu_temp")),
                "temp_margin_c": number(gpu.findtext("temperature/gpu_temp_tlimit")),
                "temp_slowdown_c": number(gpu.findtext("temperature/gpu_temp_slow_threshold")),
                "util_pct": number(gpu.findtext("utilization/gpu_util")),
                "mem_used_bytes": number(gpu.findtext("fb_memory_usage/used"), 1 << 20),
                "sm_clock_mhz": number(gpu.findtext("clocks/sm_clock")),
                "pcie_width": number(gpu.findtext(".//current_link_width")),
                "power_w": next((draw for draw in draws if draw is not None), None),
            }
        )
    check_gpus(document, sorted(expected, key=lambda one: one["pci"]))
    (node,) = document["nodes"]
    assert node["driver"] == root.findtext("driver_version")
    assert [mig["gi"] for gpu in node["gpus"] for mig in gpu["mig"]] == [
        int(one.text) for one in root.findall(".//mig_device/gpu_instance_id")
    ]
    assert pids(node) == sorted(int(one.text) for one in root.iter("pid"))


def pids(node):
    return sorted(process["pid"] for gpu in node["gpus"] for process in gpu["processes"])


def first(pattern, text):
    return next(iter(re.findall(pattern, text)), None)


def check_query(text, document):
    _, *pieces = re.split(r"\nGPU (\S+)\n", text)
    expected = [
        {
            "pci": address(pci),
            "name": first(r"Product Name +: (.+)", own),
            "temp_c": number(first(r"GPU Current Temp +: (.+)", own)),
            "mem_total_bytes": number(first(r"\n    FB Memory Usage\s+Total +: (.+)", own), 1 << 20),
            "sm_clock_mhz": number(first(r"\n    Clocks\n.*\s+SM +: (.+)", own)),
            "power_w": number(first(r"Power Draw +: (\d.+)", own)),
            "power_limit_w": number(first(r"Current Power Limit +: (.+)", own)),
        }
        for pci, own in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    check_gpus(document, sorted(expected, key=lambda one: one["pci"]))
    (node,) = document["nodes"]
    assert node["driver"] == first(r"Driver Version +: ([\d.]+)", text)
    assert pids(node) == sorted(map(int, re.findall(r"Process ID +: (\d+)", text)))
    assert sum(len(gpu["mig"]) for gpu in node["gpus"]) == text.count("MIG Device\n")


def check_csv(text, document):
    rows = list(csv.DictReader(text.splitlines(), skipinitialspace=True))
    (node,) = document["nodes"]
    if "index" not in rows[0]:
        assert {gpu["pci"] for gpu in node["gpus"]} == {address(row["gpu_bus_id"]) for row in rows}
        assert pids(node) == sorted(int(row["pid"]) for row in rows if "pid" in row)
        return
    expected = [
        {
            "index": int(row["index"]),
            "temp_c": number(row["temperature.gpu"]),
            "util_pct": number(row["utilization.gpu [%]"]),
            "mem_used_bytes": number(row["memory.used [MiB]"], 1 << 20),
            "power_w": number(row["power.draw.average [W]"])
            or number(row.get("power.draw [W]", row["power.draw.instant [W]"])),
        }
        for row in rows
    ]
    check_gpus(document, expected)
    assert node["driver"] == rows[0]["driver_version"]


def check_table(text, document):
    pcis = re.findall(r"\d{8}:\w\w:\w\w\.\d", text)
    rows = re.findall(r"(\d+)C +P\d+ +(\d+)W / +\d+W \| +(\d+)MiB", text)
    expected = [
        {"pci": address(pci), "temp_c": int(heat), "power_w": int(watts), "mem_used_bytes": int(used) << 20}
        for pci, (heat, watts, used) in zip(pcis, rows, strict=True)
    ]
    check_gpus(document, expected)
    assert pids(document["nodes"][0]) == sorted(map(int, re.findall(r" (\d+) +[CG+]+   ", text)))


def check_list(text, document):
    listed = dict(re.findall(r"GPU (\d+): .*UUID: (.+)\)", text))
    check_gpus(document, [{"index": int(index), "uuid": uuid} for index, uuid in listed.items()])
    gpus = document["nodes"][0]["gpus"]
    assert [mig["profile"] for gpu in gpus for mig in gpu["mig"]] == re.findall(r"MIG (\S+) +Device", text)
    assert sum(len(gpu["nvlinks"]) for gpu in gpus) == len(re.findall(r"Link \d+: [\d.]+ GB/s", text)) * (
        "C2C" not in text
    )


def check_error(text, document):
    check_gpus(document, [{"pci": first(r"GPU(\S+\.0)", text), "status": "unknown"}])


def check_log(text, document):
    (node,) = document["nodes"]
    events = node["kernel_log"]["events"]
    codes = re.findall(r"Xid \(PCI:\S+\): (\d+)|detected NVSwitch \S+ error (\d+)|Error: Xid=(\d+)", text)
    codes = [int("".join(groups)) for groups in codes] or [79] * ("fallen off the bus" in text)
    assert sorted(event["code"] for event in events for _ in range(event["count"])) == sorted(codes)
    assert node["name"] == (first(r"\d ([\w.-]+) (?:kernel|systemd\[1\]): ", text) or "unnamed")


def check_ports(text, document):
    states = re.findall(r"(?m)^\s+[Ss]tate:\s+(?:\d: )?(\w+)", text)
    names = re.findall(r"(?:CA|device) '(\w+)'\s+(?!failed)\S", text)
    seen = {port["device"]: port["state"] for port in document["nodes"][0]["ports"]}
    assert seen == dict(zip(names, map(str.lower, states), strict=True))


def check_slurm(text, document):
    reply = json.loads(text)
    if "meta" not in reply and not isinstance(reply.get("nodes"), list) and "jobs" not in reply:
        reply = {"jobs" if "job_id" in reply else "nodes": [reply]}
    nodes, jobs = reply.get("nodes") or [], reply.get("jobs") or []
    assert {node["name"]: node["reason"] for node in document["nodes"]} == {
        node["name"]: node["reason"].strip() or None for node in nodes
    }
    assert [job["name"] for job in document["jobs"]] == [job["name"] or None for job in jobs]
    out = {
        node["name"]
        for node in nodes
        if re.search("drain|down'", f"{node['state']}' {node.get('state_flags')}".lower())
    }
    assert {name for one in document["findings"] for name in one["nodes"]} == out
    assert nodes or jobs or document["text"].startswith("UNKNOWN")


def check_job_log(text, document):
    quoted = document["findings"][0]["evidence"][1]
    assert any(line in quoted for line in text.splitlines() if "NCCL" in line)


CHECKS = (
    (r".*\.xml", check_xml),
    (r"(.*_)?q[._-].*txt", check_query),
    (r".*\.csv", check_csv),
    (r".*table.*", check_table),
    (r"(L[._]|nvlink-|c2c_|gpu-burn).*", check_list),
    (r"error_.*", check_error),
    (r"ibstat.*", check_ports),
    (r"(rest_|sinfo-json).*\.json", check_slurm),
    (r"(nccl-warn|pytorch)_.*", check_job_log),
    (r"(dmesg|journal|kmsg|syslog|xid|fabricmanager|k8s-device).*", check_log),
)


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_file_is_read_to_its_own_values(corpus, folder, subtests):
    paths = sorted(path for path in (corpus / folder).rglob("*") if path.is_file())
    assert paths
    for path in paths:
        with subtests.test(str(path.relative_to(corpus))):
            document = inspected(path)
            if OTHER_TOOLS.fullmatch(path.name):
                assert document["text"].startswith("UNKNOWN: nothing was recognised")
                continue
            (check,) = (check for pattern, check in CHECKS if re.fullmatch(pattern, path.name))
            check(path.read_text(), document)
            expected = next((rules for part, rules in FINDINGS.items() if part in path.name), set())
            assert check is check_slurm or {one["rule"] for one in document["findings"]} == expected
