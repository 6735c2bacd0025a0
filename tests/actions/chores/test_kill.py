"""Against real sshd, sudo and processes."""

import pytest
from msgspec.structs import replace

from gpuctl.actions.kill import Kill
from gpuctl.model.errors import UsageError
from gpuctl.store.records import StepBegan
from gpuctl.views.preview import preview
from tests.actions.repair.site import NAME, detail, refusal

# It takes a name that looks like the fields which follow it in /proc/PID/stat.
STUBBORN = """
import pathlib, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pathlib.Path("/proc/self/comm").write_text("a) Z 1\\n(b")
pathlib.Path.home().joinpath("ready").touch()
time.sleep(600)
"""


async def test_the_preview_names_the_owner_the_command_and_the_job(site, job_cgroups):
    job = site.lab.train(NAME, 1)
    async with site.opened():
        plan = await site.prepare(Kill(NAME, job.ranks[0].pid))
        shown = "\n".join(line.plain for line in preview(plan))
        assert [one.id for one in plan.proposal.jobs] == [job.id]
        assert all(
            words in shown for words in ("of ada: ", "train.py", site.hardware.gpu(0).pci, "kill -TERM")
        )
        assert (await site.executor.execute(plan)).result == "done"
        assert (await site.run(plan.action)).verdicts[0].verdict == "unchanged"


async def test_a_process_that_outlives_the_signal_is_a_failure(bare):
    process = bare.owner.start("python", "-c", STUBBORN, "\x1b[2J")
    await bare.until((bare.owner.home / "ready").exists, "the process to start")
    async with bare.opened():
        ignored = await bare.run(Kill(NAME, process.pid))
        assert (ignored.exit_status, "--signal KILL" in detail(ignored)) == (1, True)
        assert all(line.plain.isprintable() for line in preview(ignored.plan))
        for plant, said in ((bare.tools.pretend, "still there"), (bare.tools.fail, "planted failure")):
            fault = plant("^kill")
            assert said in detail(await bare.run(Kill(NAME, process.pid, "KILL")))
            fault.release()
        assert process.poll() is None
        assert (await bare.run(Kill(NAME, process.pid, "KILL"))).result == "done"
    assert process.wait(5) == -9


async def test_a_pid_that_is_now_another_process_gets_no_signal(bare, monkeypatch):
    process = bare.owner.start("sleep", "600")
    async with bare.opened():
        seen = (await bare.prepare(Kill(NAME, process.pid))).action
        earlier = replace(seen, start_ticks=seen.start_ticks - 1)
        assert "is now another, of ada" in refusal(await bare.prepare(earlier))

        # As if the PID were reused after the last check: only the runner can notice.
        read, records = Kill._read, []

        async def stale(self, context):
            return (await read(self, context))._replace(start_ticks=earlier.start_ticks)

        monkeypatch.setattr(Kill, "_read", stale)
        outcome = await bare.run(earlier, on_record=records.append)
    assert any(isinstance(record, StepBegan) for record in records)
    assert (outcome.exit_status, "no signal was sent" in detail(outcome)) == (1, True)
    assert (process.poll(), bare.tools.changes) == (None, [])


async def test_a_slip_of_the_finger_does_not_reach_the_system(bare):
    daemon = bare.ssh.sandbox.root.start("sleep", "600")
    async with bare.opened():
        assert refusal(await bare.prepare(Kill(NAME, daemon.pid))).startswith("system: ")
        for pid, said in ((1, "part of the system"), (4_999_999, "shows no process")):
            with pytest.raises(UsageError, match=said):
                await bare.prepare(Kill(NAME, pid))
