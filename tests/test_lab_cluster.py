import json

READ_PROCESSES = """
import json, pynvml
pynvml.nvmlInit()
handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
print(json.dumps([[p.pid for p in pynvml.nvmlDeviceGetComputeRunningProcesses(h)] for h in handles]))
"""


def test_engineer_sees_another_users_job_on_the_nodes_gpus_and_in_the_login_nodes_queue(lab):
    job = lab.train("gpu-a03", 2, name="llama")
    script = lab.engineer.write("read.py", READ_PROCESSES)
    python = lab.engineer.check("sh", "-c", "command -v python").strip()

    seen = json.loads(lab.ssh.run("gpu-a03", f"{python} {script}").stdout)

    assert seen == [[job.ranks[0].pid], [job.ranks[1].pid], [], [], [], [], [], []]
    assert lab.ssh.run("login", "squeue -ho '%i %j %u'").stdout == f"{job.id} llama {lab.owners[0].name}\n"


def test_job_on_the_mig_node_lands_on_instances(lab):
    job = lab.train("gpu-m01", 2)

    gpu = lab.nodes["gpu-m01"].hardware.gpu(0)
    assert [instance.profile for instance in gpu.instances] == ["1g.10gb"] * 7
    assert [(process.pid, process.gi) for process in gpu.processes] == [
        (rank.pid, instance.gi) for rank, instance in zip(job.ranks, gpu.instances[:2], strict=True)
    ]
