"""`gpuctl snapshot`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from gpuctl.cli.options import Options
from gpuctl.cli.output import Output
from gpuctl.cli.startup import any_answer, note_gaps, read_once
from gpuctl.views.documents import snapshot_document


async def snapshot(
    *,
    form: Annotated[Literal["json"], Parameter(name=("--output", "-o"), show=False)] = "json",
    options: Options | None = None,
) -> int:
    """Print the whole cluster as one JSON document.

    Example: gpuctl snapshot > before.json
    """
    settings = (options or Options()).settings()
    output = Output(ascii_only=settings.ascii)
    taken = await read_once(settings, output)
    note_gaps(taken, output)
    output.json(snapshot_document(taken))
    return 0 if any_answer(taken) else 1
