"""What goes wrong in the demo, when, and to whom."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from gpuctl.demo.state import damage
from gpuctl.demo.state.machine import Machine
from gpuctl.demo.state.workloads import DAY, HOUR

Strike = Callable[[Machine, int, float], None]
"""Given the machine, the GPU and the time."""


class Respite(NamedTuple):
    """Of a fault that comes and goes."""

    mend: Strike
    after_s: float
    every_s: float


class Fault(NamedTuple):
    name: str
    at: float
    """Seconds after the demo begins."""
    under: tuple[str, ...]
    """The workloads that it may strike, the likeliest first. Where none runs, it does not happen.

    With none named, it strikes an idle node.
    """
    strike: Strike | None
    scope: Literal["part", "node", "rack", "job"] = "part"
    """One that takes a whole node would hide any other fault there, so it needs a node of its own."""
    least_nodes: int = 1
    """In a smaller cluster it does not happen: it would have no sound peers to stand out from."""
    comes_with: Literal["reboot", "cancel"] | None = None
    """The node has just rebooted, or its jobs are being cancelled."""
    respite: Respite | None = None


OFF_THE_BUS = Fault("off-the-bus", 20, ("llm-70b-pretrain",), damage.fall_off_the_bus)
DOUBLE_BIT = Fault("double-bit", 36, ("sft-13b",), damage.flip_two_bits)
FLAPPING = Fault(
    "flapping", 24, ("moe-8x7b-ablation",), damage.drop_a_link,
    least_nodes=32, respite=Respite(damage.train_a_link, 3, damage.FLAP_EVERY_S),
)  # fmt: skip

FAULTS = (
    Fault("remap-pending", -0.6 * HOUR, ("serve-13b",), damage.wear_out_a_row),
    Fault("thermal", 4, ("video-diffusion-xl",), damage.lose_cooling),
    OFF_THE_BUS,
    Fault("bad-address", 28, ("kernel-dev",), damage.crash_and_try_again),
    DOUBLE_BIT,
    Fault("port-down", 44, ("sft-13b", "serve-7b"), damage.drop_a_link),
    Fault("frozen", 50, ("sft-13b", "moe-8x7b-ablation"), damage.freeze, scope="node"),
    Fault("odd-driver", -9 * DAY, ("tts-finetune",), damage.keep_an_old_driver, least_nodes=32),
    Fault("half-width", 56, ("asr-multilingual",), damage.lose_two_lanes, least_nodes=32),
    Fault("warm-rack", 30, ("protein-fold",), damage.warm_the_air, scope="rack", least_nodes=32),
    Fault("slow", -DAY, (), damage.grow_slow, least_nodes=128),
    FLAPPING,
)
