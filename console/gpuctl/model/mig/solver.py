"""Finds a place for every instance. The driver places them one by one, and may strand the last."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from gpuctl.model.mig.geometry import Geometry
from gpuctl.model.mig.layout import Instance, Instances


def solve(
    geometry: Geometry,
    wanted: Sequence[Instance],
    present: Collection[Instance] = (),
    busy: Collection[Instance] = (),
) -> Instances | None:
    """The instances with their places, from slice 0 up, or None if they cannot all have one.

    Of all the ways, it takes the one that keeps the most `busy` instances where they are, then the most of
    those `present`, then leaves the most room for more.
    """

    def merit(placed: Instances) -> tuple[int, int, int]:
        kept = sum(one in busy for one in placed), sum(one in present for one in placed)
        return (*kept, _room(geometry, placed))

    best = max(_arrangements(geometry, wanted), key=merit, default=None)
    return None if best is None else tuple(sorted(best, key=lambda one: one.start or 0))


def fits(geometry: Geometry, wanted: Sequence[Instance]) -> bool:
    return next(_arrangements(geometry, wanted), None) is not None


def addable(geometry: Geometry, wanted: Sequence[Instance]) -> list[str]:
    """The profiles of which one more would fit."""
    return [one.name for one in geometry.profiles if fits(geometry, (*wanted, Instance(one.name)))]


@lru_cache(maxsize=256)
def layouts(geometry: Geometry, fixed: Instances = ()) -> tuple[Instances, ...]:
    """Every set of instances that fits beside the `fixed` ones, each once, the empty one first."""
    found: list[tuple[Instances, int]] = [((), 0)]
    for added, first in found:
        for place, profile in enumerate(geometry.profiles[first:], first):
            if fits(geometry, (*fixed, *added, Instance(profile.name))):
                found.append(((*added, Instance(profile.name)), place))
    return tuple(added for added, _ in found)


def excess(geometry: Geometry, wanted: Sequence[Instance]) -> str | None:
    """What the instances need more of than the GPU has, wherever they are put."""
    profiles = [geometry.profile(one.profile) for one in wanted]
    for profile, count in Counter(profiles).items():
        if count > profile.most:
            return f"it holds at most {profile.most} of {profile.name}, not {count}"
    if (memory := sum(profile.size for profile in profiles)) > geometry.slices:
        return f"that takes {memory} memory slices, and there are {geometry.slices}"
    if (compute := sum(profile.compute for profile in profiles)) > geometry.compute:
        return f"that takes {compute} compute slices, and there are {geometry.compute}"
    if sum(profile.takes_media for profile in profiles) > 1:
        return "only one instance can have the media engines (+me)"
    return None


def _arrangements(geometry: Geometry, wanted: Sequence[Instance]) -> Iterator[Instances]:
    if excess(geometry, wanted):
        return iter(())
    hardest_first = sorted(
        wanted, key=lambda one: (one.start is None, len(geometry.profile(one.profile).starts), repr(one))
    )
    return _placings(geometry, hardest_first, 0, -1)


def _placings(geometry: Geometry, rest: list[Instance], taken: int, after: int) -> Iterator[Instances]:
    """Instances that are alike go from left to right, so that no arrangement comes twice."""
    if not rest:
        yield ()
        return
    first, others = rest[0], rest[1:]
    profile = geometry.profile(first.profile)
    for start in profile.starts:
        if start > after and first.start in (None, start) and not taken & profile.mask(start):
            bound = start if others and others[0] == first else -1
            for tail in _placings(geometry, others, taken | profile.mask(start), bound):
                yield (replace(first, start=start), *tail)


def _room(geometry: Geometry, placed: Instances) -> int:
    """The places still open, each weighed by the compute that it could hold."""
    taken = sum(geometry.profile(one.profile).mask(one.start or 0) for one in placed)
    return sum(
        profile.compute
        for profile in geometry.profiles
        for start in profile.starts
        if not taken & profile.mask(start)
    )
