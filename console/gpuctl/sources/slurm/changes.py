"""What a drain and a resume ask of Slurm, however they are sent."""

from gpuctl.model.errors import SourceError, UsageError
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.model.text import one_line

MAX_REASON_LENGTH = 1024


def drain_reason(text: str) -> str:
    """slurmrestd accepts a drain with no reason, and then shows an old one as if it were new."""
    reason = one_line(text).strip()
    if not reason:
        raise UsageError("A drain needs a reason", "Say why the node must take no jobs.")
    if len(reason) > MAX_REASON_LENGTH:
        raise UsageError(f"The reason is longer than {MAX_REASON_LENGTH:,} characters", "Shorten it.")
    return reason


def resume_word(node: ScheduledNode) -> str:
    """RESUME only where UNDRAIN is not enough: it also cancels a pending reboot and ends a power-down."""
    if "invalid" in node.flags:
        raise SourceError(
            f"Slurm will not resume {node.name} while its registration is invalid",
            "Make its hardware match slurm.conf and gres.conf, restart slurmd on it, then resume.",
        )
    return "RESUME" if node.state == "down" or "fail" in node.flags else "UNDRAIN"
