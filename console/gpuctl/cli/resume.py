"""`gpuctl resume`."""

from gpuctl.actions.resume import Resume
from gpuctl.cli.acting import act
from gpuctl.cli.options import ActionOptions, Targets, target_nodes


async def resume(targets: Targets, /, *, options: ActionOptions | None = None) -> int:
    """Put nodes back in service, unless they show a critical fault.

    Example: gpuctl resume 'gpu-a[07-08]'
    """
    return await act(Resume(target_nodes(targets)), options or ActionOptions())
