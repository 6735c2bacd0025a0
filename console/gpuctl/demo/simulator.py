"""The simulator's process. It prints its port, and serves until its standard input closes."""

import asyncio
import contextlib
import gc
import resource
import shutil
import sys
import time

import msgspec

from gpuctl.demo.order import Order
from gpuctl.demo.remote.server import listen
from gpuctl.demo.state.scenarios import scenario_named
from gpuctl.demo.state.world import World


async def serve(order: Order) -> None:
    scenario = scenario_named(order.scenario, order.nodes)
    world = World(order.nodes, order.seed, time.time() - order.age, scenario)
    world.advance(order.age)
    gc.freeze()
    server = await listen(world, order.operator, order.host_key, order.client_key)
    print(server.get_port(), flush=True)
    await asyncio.to_thread(sys.stdin.buffer.read)


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    # Each node is a connection. macOS may refuse more than its own ceiling.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, 2 * order.nodes + 256)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard))
    try:
        asyncio.run(serve(order))
    finally:
        shutil.rmtree(order.folder, ignore_errors=True)


if __name__ == "__main__":
    main()
