"""Stopping the site's services that hold the GPUs open, for as long as some changes take."""

from gpuctl.actions.context import Context
from gpuctl.actions.node.privileged import sudo
from gpuctl.model.program import Change, NodeCommand, Test


async def stopping_services(context: Context, node: str) -> tuple[Change, ...]:
    """Changes that stop those of `gpu_services` that run, and start them again whatever happens."""
    names, access = context.settings.gpu_services, context.node(node)
    states = [await access.read(("systemctl", "is-active", name)) for name in names]
    running = [name for name, state in zip(names, states, strict=True) if state.status == 0]
    # Starting one that runs does nothing, and proves that sudo will let it be started again.
    return (
        *(Change(_service("start", name)) for name in running),
        *(Change(_service("stop", name), (_service("start", name),), restore=True) for name in running),
    )


def _service(verb: str, name: str) -> NodeCommand:
    state, failure = ("active", "does not run") if verb == "start" else ("(inactive|failed)", "still runs")
    test = Test(("systemctl", "is-active", name), f"(?m)^{state}$", f"{name} {failure}", within_s=3)
    return NodeCommand(sudo("systemctl", verb, name, services=[name]), test, timeout_s=120)
