"""Sends a change to the scheduler, and lets the read-back decide."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Log
from gpuctl.model.errors import GpuctlError
from gpuctl.model.requests import Request

READ_BACK_S = 5.0


class Sight(NamedTuple):
    took: bool
    shows: str
    final: bool = True
    """Otherwise it is worth waiting a little for a plainer answer."""


async def sent(context: Context, log: Log, request: Request) -> str:
    try:
        answer = await context.scheduler.send(request)
    except GpuctlError as error:
        log.ran(str(request), False, str(error))
        raise
    log.ran(str(request), True, answer)
    return answer


async def send(context: Context, log: Log, request: Request, look: Callable[[], Awaitable[Sight]]) -> str:
    """A scheduler may accept what it does not do, and do what timed out."""
    refusal: GpuctlError | None = None
    try:
        await sent(context, log, request)
    except GpuctlError as error:
        refusal = error
    deadline = time.monotonic() + READ_BACK_S
    while True:
        try:
            sight = await look()
        except GpuctlError as error:
            raise GpuctlError(f"it is not known whether this took effect: {refusal or error}") from None
        if sight.took and (sight.final or (time.monotonic() > deadline and not refusal)):
            return sight.shows
        if refusal:
            raise refusal
        if time.monotonic() > deadline:
            raise GpuctlError(f"the scheduler accepted it, but {sight.shows}")
        await asyncio.sleep(0.5)
