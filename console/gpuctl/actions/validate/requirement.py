"""A suite that a node must pass before another action puts it back in service."""

from gpuctl.actions.context import Context
from gpuctl.actions.plan import Step, Then
from gpuctl.actions.validate.action import Validate
from gpuctl.actions.validate.release import batch_of
from gpuctl.config.suites import suite_named
from gpuctl.model.errors import UsageError


class _Foreseen(Step, frozen=True):
    """Its commands depend on the state that the node is in by then."""

    @property
    def commands(self) -> tuple[str, ...]:
        return (self.title,)


def required_suite(context: Context, node: str, name: str, wait_s: float | None) -> Step:
    """What is sure to fail is refused now. Jobs that are still there by then leave the action waiting."""
    suite = suite_named(name, context.settings.suites)
    if suite.shape != "node":
        raise UsageError(f"{suite.name} runs between nodes", "Require a suite that runs on one, such as dcgm")
    if context.cluster.scheduler:
        batch_of(context)
    foreseen = _Foreseen(f"gpuctl validate {node} --suite {suite.name}")
    return Then(f"validate with {suite.name}", Validate((node,), suite.name, wait_s or 0), (foreseen,))
