"""Real logs. The expected values were read off the files (model-labelled)."""

from collections import Counter

import pytest

from gpuctl.sources.kernel.events import EventLog

# (kind, code, address, fatal, pid): lines
EXPECTED = {
    "dmesg-T_healthy-boot-vm.log": {},
    "dmesg-T_xid13-31-109.excerpt.log": {
        ("xid", 13, "0000:cb:00.0", None, None): 3,
        ("xid", 109, "0000:cb:00.0", None, 1797828): 1,
        ("xid", 31, "0000:cb:00.0", None, 626486): 1,
        ("xid", 109, "0000:cb:00.0", None, 1158578): 1,
    },
    "dmesg-decode-iso_boot_no-xid_mlx5.log": {},
    "dmesg-decode-iso_file-max.log": {},
    "dmesg-decode-iso_libnccl-segfault.log": {},
    "dmesg-decode-iso_sxid12028-data.excerpt.log": {("sxid", 12028, "0000:84:00.0", None, None): 1},
    "dmesg-decode-iso_xid13_oom.log": {
        ("xid", 13, "0000:38:00.0", None, None): 16,
        ("xid", 43, "0000:38:00.0", None, 2924364): 1,
    },
    "dmesg-iso_xid48-63-94_double-bit-ecc.log": {
        ("xid", 48, "0000:19:00.0", None, None): 1,
        ("xid", 63, "0000:19:00.0", None, None): 1,
        ("xid", 94, "0000:19:00.0", None, None): 1,
        ("xid", 94, "0000:19:00.0", None, 1248209): 8,
    },
    "dmesg_xid79-fallen-off-bus_sxid20034.excerpt.log": {
        ("xid", 79, "0000:91:00.0", None, None): 1,
        ("sxid", 20034, "0000:05:00.0", True, None): 2,
        ("sxid", 20034, "0000:05:00.0", None, None): 2,
        ("sxid", 20034, "0000:06:00.0", True, None): 1,
        ("sxid", 20034, "0000:07:00.0", True, None): 1,
        ("sxid", 20034, "0000:07:00.0", None, None): 2,
    },
    "fabricmanager_multicast_12028.log": {("sxid", 12028, "0000:86:00.0", False, None): 1},
    "fabricmanager_nvswitch-12028_x18.log": {
        ("sxid", 12028, "0000:83:00.0", False, None): 2,
        ("sxid", 12028, "0000:84:00.0", False, None): 4,
        ("sxid", 12028, "0000:85:00.0", False, None): 8,
        ("sxid", 12028, "0000:86:00.0", False, None): 4,
    },
    "journal-short-iso_peermem.log": {},
    "journal-short-iso_plus0800.log": {},
    "journal_fallen-off-bus_multiline_no-xid.excerpt.log": {("xid", 79, "0000:18:00.0", None, None): 1},
    "journal_oom-kill-memcg-pod.excerpt.log": {},
    "k8s-device-plugin_xid-unhealthy.excerpt.log": {("xid", 79, None, None, None): 1},
    "kmsg_nvswitch-open.log": {},
    "kmsg_peermem.log": {},
    "syslog_ib-carrier-flap.log": {},
    "xid145-149_nvlink5.excerpt.log": {
        ("xid", 149, "0019:01:00.0", True, None): 1,
        ("xid", 149, "0000:00:00.0", True, None): 1,
        ("xid", 145, "0018:01:00.0", False, None): 1,
    },
}


def events_in(corpus, name, ending=""):
    log = EventLog()
    for line in (corpus / "kernel-log" / name).read_text().splitlines():
        log.add(line + ending, None)
    return log.events


def test_every_file_has_expected_values(corpus):
    assert {path.name for path in (corpus / "kernel-log").iterdir()} == set(EXPECTED)


@pytest.mark.parametrize("ending", ["", " \r\n"])
@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_log_is_read_to_the_right_events(corpus, name, ending):
    found = Counter()
    for event in events_in(corpus, name, ending):
        found[event.kind, event.code, event.pci, event.fatal, event.pid] += event.count
    assert found == EXPECTED[name]


@pytest.mark.parametrize(
    ("name", "uuid"),
    [
        ("dmesg_xid79-fallen-off-bus_sxid20034.excerpt.log", "GPU-b6c3b2be-c55b-d076-fa0e-d464e4c7e08b"),
        ("k8s-device-plugin_xid-unhealthy.excerpt.log", "GPU-adb24b25-1db1-436e-d958-ddee5da83d07"),
    ],
)
def test_a_real_lost_gpu_has_its_uuid(corpus, name, uuid):
    assert events_in(corpus, name)[0].uuid == uuid


def test_a_real_xid_names_its_process(corpus):
    assert events_in(corpus, "dmesg-iso_xid48-63-94_double-bit-ecc.log")[-1].process == "python3.10"
