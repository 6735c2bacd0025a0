import asyncio

import pytest

from gpuctl.transport.child import Child, Children


@pytest.mark.parametrize("cancelled", [False, True])
@pytest.mark.parametrize("turns", range(1, 7))
async def test_a_command_that_is_just_starting_does_not_outlive_its_host(turns, cancelled):
    children, child = Children(), Child(lambda _: None)
    starting = asyncio.ensure_future(children.start(["cat"], child))
    for _ in range(turns):
        await asyncio.sleep(0)
    if cancelled:
        starting.cancel()
    await children.close()
    await asyncio.wait([starting])
    assert child.ended.done()
