"""`why` and silences, on the lab."""

import json

QUICK = ("--interval", "0.3")


def test_a_fault_is_explained_then_silenced_and_keeps_its_node_out_and_a_job_waiting(lab):
    lab.nodes["gpu-a01"].hardware.xid(1, 48)
    logins = lab.nodes["gpu-a02"].logins()
    account = json.loads(lab.gpuctl("why", "gpu-a01", "-o", "json", *QUICK).stdout)
    assert (account["command"], account["findings"][0]["xids"]) == ("gpuctl repair gpu-a01", [48])
    assert "Peers" in {note["topic"] for note in account["unseen"]}
    assert lab.nodes["gpu-a02"].logins() == logins

    one = ("-w", "gpu-a01", *QUICK)
    assert lab.gpuctl("silence", "gpu-a01", "--until", "1h", *one).stdout.startswith("Silenced until")
    checked = lab.gpuctl("check", *one)
    assert (checked.returncode, "1 silenced" in checked.stdout) == (0, True)

    lab.slurm.run("scontrol", "update", "NodeName=gpu-a01", "State=DRAIN", "Reason=NHC: ECC")
    resumed = lab.gpuctl("resume", "gpu-a01", "--yes", "-o", "json", *QUICK)
    assert json.loads(resumed.stdout)["refused_by"] == ["health"]
    lifted = json.loads(lab.gpuctl("unsilence", "xid", "-o", "json", *one).stdout)
    assert [finding["silenced_by"] for finding in lifted["findings"]] == [None]

    job = lab.slurm.sbatch("--nodes=2", "--gres=gpu:8", "--nodelist=gpu-a[01-02]")
    said = lab.gpuctl("why", job, "-w", "gpu-a[01-02]").stdout
    assert f"Job {job} waits for nodes that are out of service: gpu-a01" in said
