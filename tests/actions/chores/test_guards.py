"""What holds for every one of the smaller actions."""

import asyncio

import pytest

from gpuctl.actions.catalog import offers
from gpuctl.actions.offer import Selection
from gpuctl.config.runbooks import Runbook
from gpuctl.model.finding import GpuRef
from tests.actions.repair.site import NAME, refusal

MINE = {
    "Cancel", "Requeue", "Hold", "Release", "Kill", "Power limit", "Restart fabricmanager",
    "Restart a service", "Exec", "Reserve", "here", "there", "for-gpu", "for-job",
}  # fmt: skip


@pytest.mark.parametrize(("guard", "result"), [("dry_run", "dry_run"), ("read_only", "refused")])
async def test_no_offer_changes_anything_in_a_dry_run_or_when_read_only(site, login, tmp_path, guard, result):
    slurm, trace = site.lab.slurm, site.ssh.engineer.home / "ran"
    waiting = (slurm.sbatch("--hold"), slurm.sbatch("--begin=now+1hour"))
    job = slurm.sbatch("-w", "gpu-a02", "-o", "/dev/null")
    slurm.wait_for_job(job)
    process, gpu = site.owner.start("sleep", "600"), site.hardware.gpu(0)
    site.node.occupy(0, process.pid, 1 << 30)
    runbooks = {
        "here": Runbook(f"touch {tmp_path}/ran", on="console"),
        "there": Runbook(f"touch {trace}"),
        "for-gpu": Runbook(f"touch {trace} {{gpu}}"),
        "for-job": Runbook(f"touch {trace} {{job}}", on="login"),
    }
    typed = {"watts": "500", "command": f"touch {trace}"}

    async def tried(offer):
        answers = {question.name: typed.get(question.name, question.default) for question in offer.questions}
        outcome = await site.run(offer.build(answers), "holders")
        assert outcome.plan.changes_something, (offer.label, refusal(outcome))
        return outcome.result, refusal(outcome).partition(":")[0]

    async with site.opened(nodes="gpu-a[01-02]", runbooks=runbooks, **{guard: True}):
        await site.cluster.monitor.once()
        on_node = {offer.label for offer in offers(site.cluster, Selection((NAME,)))}
        assert {"here", "there", "Exec"} <= on_node
        assert not {"for-gpu", "for-job", "Cancel"} & on_node
        selections = (
            Selection((NAME,), (GpuRef(NAME, 0, gpu.pci, gpu.uuid),)),
            Selection(jobs=(job,)),
            Selection(jobs=waiting),
        )
        found = {
            offer.label.removesuffix(f" {process.pid}"): offer
            for selection in selections
            for offer in offers(site.cluster, selection)
        }
        results = await asyncio.gather(*(tried(found[label]) for label in MINE))
    assert set(results) == {(result, "read-only" if guard == "read_only" else "")}
    assert (login.changes(), site.tools.changes, process.poll()) == ([], [], None)
    assert not (trace.exists())
    assert not ((tmp_path / "ran").exists())
    assert not (site.journal.folder.exists())
