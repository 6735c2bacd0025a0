"""Runs one command to its end on any host, within a deadline and a limit of size."""

import asyncio
from collections.abc import Mapping, Sequence

from gpuctl.model.errors import SourceError
from gpuctl.transport.host import MAX_OUTPUT_BYTES, Host, Result

_MARK = "gpuctl-output-follows"
_MARKED = ("sh", "-c", f'echo {_MARK}; echo {_MARK} >&2; exec "$@"', "sh")


async def capture(
    host: Host, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None, *, login_shell: bool
) -> Result:
    """With `login_shell`, what the shell's start-up files print is left out of the result."""
    what = f"{argv[0]} on {host.name}"
    settings = [f"{name}={value}" for name, value in (env or {}).items()]
    stdout = bytearray()
    deadline = asyncio.timeout(timeout)

    def collect(data: bytes) -> None:
        if len(stdout) <= MAX_OUTPUT_BYTES:
            stdout.extend(data)
        if len(stdout) > MAX_OUTPUT_BYTES and not deadline.expired():
            deadline.reschedule(0)

    try:
        async with deadline:
            channel = await host.start([*(_MARKED if login_shell else ()), "env", *settings, *argv], collect)
            try:
                channel.end_input()
                result = await channel.wait()
            finally:
                channel.kill()
                channel.close()
    except TimeoutError:
        if len(stdout) <= MAX_OUTPUT_BYTES:
            raise SourceError(
                f"{what} did not finish within {timeout:g} s", "Run it there by hand, or raise --timeout."
            ) from None
    if len(stdout) > MAX_OUTPUT_BYTES:
        raise SourceError(
            f"{what} printed more than {MAX_OUTPUT_BYTES >> 20} MiB", "Run it there by hand to see why."
        )
    if login_shell:
        return Result(result.status, _after_mark(bytes(stdout)), _after_mark(result.stderr))
    return Result(result.status, bytes(stdout), result.stderr)


def _after_mark(output: bytes) -> bytes:
    return output.split(f"{_MARK}\n".encode(), 1)[-1]
