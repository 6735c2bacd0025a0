from msgspec.structs import replace

from gpuctl.config.settings import Settings
from gpuctl.demo.launch import demo_cluster
from gpuctl.monitor.cluster import open_cluster


async def test_the_scheduler_is_read_throughout_an_observation(monkeypatch):
    async with demo_cluster(Settings(no_ssh=True), nodes=2) as (settings, endpoint):
        settings = replace(settings, observe=3, scheduler_interval=0.1)
        async with open_cluster(settings, endpoint) as cluster:
            read, reads = cluster.scheduler.read, []
            monkeypatch.setattr(cluster.scheduler, "read", lambda: reads.append(None) or read())
            await cluster.monitor.once()
    assert len(reads) > 2
