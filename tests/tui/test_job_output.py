import asyncio

from gpuctl.config.settings import Settings
from gpuctl.model.errors import SourceError
from gpuctl.monitor.cluster import Cluster
from gpuctl.tui.screens import output
from tests.sources.joblog.logs import ECC, timeout
from tests.tui.driver import Feed, driving, showing, tokyo


class Printing:
    """The scheduler's one capability that the page uses."""

    name, route = "slurm", "a test"

    def __init__(self):
        self.text = "".join(f"step {number}\n" for number in range(50))
        self.error = None
        self.answering = asyncio.Event()

    async def read_output(self, job, max_bytes):
        await self.answering.wait()
        if self.error:
            raise self.error
        return self.text.encode()[-max_bytes:]


async def test_output_is_followed_paused_and_blamed_and_a_failed_read_is_told(monkeypatch):
    monkeypatch.setattr(output, "FOLLOW_S", 0.1)
    job = Printing()
    async with driving(Cluster(Settings(), None, job, Feed(tokyo()))) as console:
        await console.press("6", "o")
        await console.until("Reading...")
        job.answering.set()
        await console.until("step 49")
        await console.press("g")
        job.text += f"{timeout(0)}\n[rank3]: {ECC}\n[bold]\x1b]0;x\x07\n"
        await console.until("First to fail: rank 3: uncorrectable ECC error.")
        assert "step 0 " in console.text
        assert "paused" in console.text
        await console.press("G")
        await console.until("[bold]\ufffd]0;x\ufffd")
        await console.press("n")
        await console.gone("step 49")
        job.error = SourceError("no answer in 30 s")
        await console.until("output cannot be read: no answer in 30 s")
        job.error = None
        await console.press("r")
        await console.gone("cannot be read")
        await console.press("p")
        await console.until("Not read: 8 processes")


async def test_the_queue_lists_a_users_jobs_and_offers_no_action_on_a_team():
    async with showing(tokyo()) as console:
        await console.press("t", "a")
        await console.until("Nothing is selected.")
        await console.press("tab", "enter", "tab", "tab")
        assert console.cursor.startswith("ada GPU 16 15 0 1")
        await console.press("enter")
        await console.until("Jobs of ada")
        await console.press("enter")
        await console.until("job 4211")
