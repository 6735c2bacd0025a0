import subprocess

import psutil
import pytest

from tests.lab.waiting import wait_for


def test_sample_sudoers_lets_engineers_change_the_node_that_they_are_on(ssh_lab, sample_sudoers):
    here, elsewhere = ssh_lab.nodes["gpu-a02"], ssh_lab.nodes["gpu-a01"]
    command = f"nvidia-smi -i {here.hardware.gpu(4).uuid} -pl 300"

    assert ssh_lab.run("gpu-a02", command).returncode == 4
    assert ssh_lab.run("gpu-a02", "sudo -n nvidia-smi -r").returncode == 1
    for engineer in ssh_lab.engineers:
        assert ssh_lab.run("gpu-a02", f"sudo -n {command}", engineer).returncode == 0

    assert here.hardware.gpu(4).power_limit_w == 300
    calls = [(call.line, call.uid, call.changes, call.status) for call in here.tools.calls]
    assert calls == [(command, ssh_lab.engineer.uid, True, 4), *[(command, 0, True, 0)] * 2]
    assert elsewhere.tools.calls == []
    assert "out of reach" in ssh_lab.run("login", "sudo -n systemctl reboot").stderr


def test_fuser_shows_root_the_services_that_hold_a_gpu(node, on_node, sandbox, sample_sudoers):
    erin = sandbox.users["erin"]
    assert on_node("sudo -n systemctl start nvidia-dcgm", erin) == (0, "")
    on_node("nvidia-smi -i 0 -pm 0")
    dcgm = on_node("systemctl show -p MainPID --value nvidia-dcgm.service", erin)[1].strip()

    status, said = on_node("sudo -n fuser /dev/nvidia2", erin)

    assert (status, said.split()) == (0, ["/dev/nvidia2:", dcgm])
    assert psutil.Process(int(dcgm)).name() == "nv-hostengine"
    assert len(on_node("sudo -n fuser /dev/nvidia3 2>/dev/null", erin)[1].split()) == 2
    assert on_node("fuser /dev/nvidia2", erin)[0] == 1
    assert on_node("systemctl stop nvidia-dcgm", erin)[0] == 1
    assert on_node("systemctl stop nvidia-dcgm; systemctl is-active nvidia-dcgm") == (3, "inactive\n")
    assert on_node("systemctl start nvsm")[0] == 5


def test_root_alone_writes_and_reads_the_kernel_log(node, on_node, sandbox, sample_sudoers):
    erin = sandbox.users["erin"]

    assert on_node("echo forged | tee -a /dev/kmsg", erin)[0] == 1
    assert on_node("echo 'a note' | sudo -n tee -a /dev/kmsg", erin) == (0, "a note\n")

    _, record = (node.hardware.root / "dev/kmsg").read_text().splitlines()
    assert record.startswith("12,1,")
    assert on_node("sudo -n dmesg", erin)[1].endswith("] a note\n")
    assert on_node("dmesg", erin)[0] == 1
    assert on_node("echo plain | tee copy && cat copy", erin) == (0, "plain\nplain\n")


def test_killed_process_leaves_its_gpu(node, on_node, sandbox, sample_sudoers):
    stray = sandbox.users["ada"].start("sleep", "600")
    node.occupy(5, stray.pid, 1 << 30)

    assert on_node(f"sudo -n kill -TERM {stray.pid}", sandbox.users["erin"]) == (0, "")

    wait_for(lambda: not node.hardware.gpu(5).processes, "the process to leave NVML")
    assert (node.hardware.gpu(5).util_pct, node.hardware.gpu(5).mem_used_bytes, stray.wait()) == (0, 0, -15)


def test_kill_reaches_only_what_the_lab_started(on_node):
    assert on_node(f"/usr/bin/kill -0 {psutil.Process().pid}")[0] == 1


def test_planted_fault_strikes_only_the_call_that_it_names(node, on_node):
    node.tools.fail("", status=255, nth=2, changing=True)
    node.tools.pretend("-i 2 -pl")

    statuses = [on_node(f"nvidia-smi -L && nvidia-smi -i {gpu} -pl 300")[0] for gpu in range(4)]

    assert statuses == [0, 255, 0, 0]
    assert [node.hardware.gpu(gpu).power_limit_w for gpu in range(4)] == [300, 700, 700, 300]
    assert node.tools.changes == [f"nvidia-smi -i {gpu} -pl 300" for gpu in range(4)]


@pytest.mark.parametrize(
    ("after", "killed", "blocked", "at_last"),
    [(False, False, 700, 300), (True, False, 300, 300), (False, True, 700, 700)],
)
def test_blocked_command_waits_for_its_release(node, sandbox, after, killed, blocked, at_last):
    gate = node.tools.block("-pl", after=after)
    words = sandbox.root.argv("nvidia-smi", "-i", "0", "-pl", "300", host=node.name)

    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as command:
        gate.wait_until_hit()
        seen = command.poll(), node.hardware.gpu(0).power_limit_w
        if killed:
            command.kill()
            command.wait()
        gate.release()

    assert seen == (None, blocked)
    assert (command.returncode, node.hardware.gpu(0).power_limit_w) == (-9 if killed else 0, at_last)
