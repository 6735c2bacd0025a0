"""A layout, and how people write one: `3g.40gb,2x1g.10gb`."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from gpuctl.model.errors import UsageError
from gpuctl.model.mig.geometry import PROFILE, bulk, compute_slices

MAX_DEVICES = 64

_TERM = re.compile(
    rf"(?:(?P<count>[0-9]{{1,4}})[x×*])?(?:(?P<share>[0-9])c\.)?(?P<profile>{PROFILE})(?:@(?P<start>[0-9]{{1,2}}))?"
)
_REMEDY = "Write it as 3g.40gb,2x1g.10gb, with @START to fix a place; or as off, or empty"


class Instance(Struct, frozen=True):
    """A GPU instance."""

    profile: str
    start: int | None = None
    """Its first memory slice; None where any place will do."""
    split: tuple[int, ...] | None = None
    """The compute slices of each compute instance, largest first, unless a single one fills it."""

    @property
    def devices(self) -> tuple[str, ...]:
        """What programs and schedulers see of it."""
        if self.split is None:
            return (self.profile,)
        return tuple(f"{share}c.{self.profile}" for share in self.split)


Instances = tuple[Instance, ...]
Layout = Instances | None
"""None is MIG turned off."""


def parse_layout(text: str) -> Layout:
    words = re.sub(r"\s*([x×*@])\s*(?=[0-9])", r"\1", text.strip().lower())
    if words in ("off", "empty"):
        return None if words == "off" else ()
    terms = [term for term in re.split(r"[\s,]+", words) if term]
    if not terms:
        raise UsageError("the layout names no profile", _REMEDY)
    instances: list[Instance] = []
    devices = 0
    for term in terms:
        if not (match := _TERM.fullmatch(term)) or not (count := int(match["count"] or 1)):
            raise UsageError(f"{term[:40]!r} is not a MIG profile", _REMEDY)
        if (devices := devices + count) > MAX_DEVICES:
            raise UsageError(f"the layout has more than {MAX_DEVICES} instances", "It is for each GPU")
        for _ in range(count):
            _add(instances, match["profile"], int(match["start"]) if match["start"] else None, match["share"])
    return tuple(instances)


def _add(instances: list[Instance], profile: str, start: int | None, share: str | None) -> None:
    """A compute instance joins the first GPU instance of its kind that has room."""
    whole = compute_slices(profile)
    part = int(share or whole)
    if part > whole:
        raise UsageError(f"{profile} has no room for a compute instance of {part} slices", _REMEDY)
    for place, old in enumerate(instances):
        if (old.profile, old.start) == (profile, start) and old.split and 0 < part <= whole - sum(old.split):
            instances[place] = with_compute(profile, start, (*old.split, part))
            return
    instances.append(with_compute(profile, start, (part,)))


def with_compute(profile: str, start: int | None, shares: Iterable[int]) -> Instance:
    split = tuple(sorted(filter(None, shares), reverse=True))
    return Instance(profile, start, None if split == (compute_slices(profile),) else split)


def device_parts(device: str) -> tuple[str, int]:
    """`1c.3g.40gb` is one compute slice of a `3g.40gb`."""
    return device.rpartition("c.")[2], int(device[0])


def spell(layout: Layout) -> str:
    """The largest first, without places. `0c.` marks one that has no compute instance."""
    if not layout:
        return "off" if layout is None else "empty"
    ordered = sorted(layout, key=lambda one: (bulk(one.profile), one.profile), reverse=True)
    counts = Counter(name for one in ordered for name in _names(one))
    return ",".join(name if count == 1 else f"{count}x{name}" for name, count in counts.items())


def spell_exactly(layout: Layout) -> str:
    """With each fixed place, so that `parse_layout` gives the same layout back."""
    if not layout:
        return spell(layout)
    return ",".join(
        name if one.start is None else f"{name}@{one.start}" for one in layout for name in _names(one)
    )


def _names(instance: Instance) -> tuple[str, ...]:
    return instance.devices or (f"0c.{instance.profile}",)
