"""Cuts long work short when the engineer stops the action."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Stopped
from gpuctl.model.errors import GpuctlError

T = TypeVar("T")


async def unless_stopped(context: Context, work: Awaitable[T], error: GpuctlError | None = None) -> T:
    working, stopping = asyncio.ensure_future(work), asyncio.ensure_future(context.stopping.wait())
    if not context.stopping.is_set():
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    if working.cancel():
        await asyncio.wait([working])
        raise error or Stopped("stopped, with no result")
    return working.result()
