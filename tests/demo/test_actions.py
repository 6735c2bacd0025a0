"""The actions that cure no fault, through the real executor."""

import asyncio

from gpuctl.actions.jobs.cancel import Cancel
from gpuctl.actions.jobs.hold import Hold, Release
from gpuctl.actions.jobs.requeue import Requeue
from gpuctl.actions.mig.apply import MigApply, Target
from gpuctl.actions.reset import gpus
from gpuctl.actions.reset.action import Reset
from gpuctl.actions.vacating import JobPolicy
from gpuctl.model.mig.layout import parse_layout
from gpuctl.model.mig.rule import Rule
from tests.demo.bench import bench

REQUEUE = JobPolicy(requeue=True)


def named(snapshot, name, state):
    return next(job for job in snapshot.jobs.values() if job.name == name and job.state == state)


async def test_jobs_are_cancelled_requeued_held_and_released():
    async with bench(age=0) as demo:
        snapshot = await demo.look()
        doomed, task = named(snapshot, "interactive", "running"), named(snapshot, "md-replicas", "running")
        part, array = named(snapshot, "rlhf-ppo", "running"), named(snapshot, "lora-sweep", "pending")
        waiting = named(snapshot, "md-long-run", "pending")
        await asyncio.gather(
            demo.do(Cancel((doomed.id, array.id))),
            demo.do(Requeue((task.id, part.id))),
            demo.do(Hold((waiting.id,))),
        )
        jobs = (await demo.look()).jobs
        assert (jobs[doomed.id].state, jobs[waiting.id].held) == ("cancelled", True)
        assert not any(job.name == "lora-sweep" and job.state == "pending" for job in jobs.values())
        assert jobs[task.id].run != task.run
        assert jobs[part.id].run != part.run
        saved = demo.cluster.settings.state_dir.rglob(f"*job-{task.id}-output*")
        assert "| loss " in next(saved).read_text()
        await demo.do(Release((waiting.id,)))
        assert not (await demo.look()).jobs[waiting.id].held


async def lay_out(demo, name, layout, *indices):
    await demo.do(MigApply((Target(name, indices),), (Rule(parse_layout(layout)),), policy=REQUEUE))
    node = await demo.node(name)
    assert node.scheduled.flags.isdisjoint({"drain", "invalid"})
    assert not await demo.rules(name)
    return node


async def test_mig_layouts_change_and_slurm_is_told_and_a_reset_keeps_them():
    async def hopper_gets_mig(name):
        node = await lay_out(demo, name, "3g.40gb,2x1c.2g.20gb,1g.10gb", "2")
        assert sorted(one.profile for one in node.report.gpus[2].mig) == [
            "1c.2g.20gb", "1c.2g.20gb", "1g.10gb", "3g.40gb",
        ]  # fmt: skip
        assert sum(gres.count for gres in node.scheduled.gres) == 7 + 4

    async def ampere_loses_it(name):
        node = await lay_out(demo, name, "off")
        assert [(gres.type, gres.count) for gres in node.scheduled.gres] == [("a100", 8)]

    async def one_is_reset(name):
        before = (await demo.node(name)).report.gpus[0].mig
        await demo.do(Reset((gpus.Target(name, ("0",)),), policy=REQUEUE))
        assert (await demo.node(name)).report.gpus[0].mig == before != ()

    async with bench(age=0) as demo, asyncio.TaskGroup() as cases:
        partitions = demo.world.controller.partitions
        struck = {one.node for one in demo.world.incidents}
        spared = next(node for node in reversed(partitions["train"]) if node not in struck and not node.drain)
        cases.create_task(hopper_gets_mig(spared.name))
        cases.create_task(one_is_reset(partitions["mig"][0].name))
        cases.create_task(ampere_loses_it(partitions["mig"][-1].name))
