"""What the lab's MIG tests share."""

import json
import re
from pathlib import Path

from gpuctl.actions.node.privileged import sudoers
from gpuctl.config.settings import Settings

DOC = Path(__file__).parents[3] / "docs/mig.md"


def sample(language):
    """The manual's block of code in that language."""
    return re.search(rf"```{language}\n(.*?)```", DOC.read_text(), re.DOTALL)[1]


def allow_sudo(sandbox):
    sandbox.allow_sudo(sudoers(Settings().all_services))


def layout(node, slot=0):
    """As the hardware has it: None, or each instance's profile, place and compute instances."""
    gpu = node.hardware.gpu(slot)
    assert gpu.mig_mode_pending in (None, gpu.mig_mode)
    return sorted((one.start, one.profile, one.compute) for one in gpu.instances) if gpu.mig_mode else None


def journal(user):
    """The engineer's actions, the newest first."""
    return json.loads(user.check("gpuctl", "actions", "list", "-o", "json"))
