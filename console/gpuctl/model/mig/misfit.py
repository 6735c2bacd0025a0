"""Why a layout does not fit, and the nearest ones that do."""

from collections import Counter
from collections.abc import Collection, Sequence

from gpuctl.model.errors import UsageError
from gpuctl.model.mig.geometry import Geometry
from gpuctl.model.mig.layout import Instance, Instances, spell, spell_exactly
from gpuctl.model.mig.solver import excess, fits, layouts, solve

SUGGESTIONS = 3


def placed(
    geometry: Geometry,
    wanted: Sequence[Instance],
    present: Collection[Instance] = (),
    busy: Collection[Instance] = (),
) -> Instances:
    """As `solve`, but a layout that does not fit is an error that says why."""
    solved = solve(geometry, wanted, present, busy)
    if solved is None:
        near = " or ".join(map(spell, nearest(geometry, wanted)))
        fixed = any(one.start is not None for one in wanted)
        asked = (spell_exactly if fixed else spell)(tuple(wanted))
        cause = f"{asked} does not fit {geometry.name}: {_reason(geometry, wanted)}"
        raise UsageError(cause, f"Nearest that fit: {near}")
    return solved


def nearest(geometry: Geometry, wanted: Sequence[Instance]) -> list[Instances]:
    """Those that take the fewest instances dropped or exchanged, and then lose the least of the GPU."""
    asked = Counter(one.profile for one in wanted)

    def total(counts: Counter[str]) -> int:
        return sum(
            (geometry.profile(name).size + geometry.profile(name).compute) * n for name, n in counts.items()
        )

    def distance(layout: Instances) -> tuple[int, int, int]:
        offered = Counter(one.profile for one in layout)
        dropped, added = asked - offered, offered - asked
        return dropped.total(), abs(total(dropped) - total(added)), added.total()

    media = any(geometry.profile(name).takes_media for name in asked)
    candidates = [
        layout
        for layout in layouts(geometry)
        if 0 < len(layout) <= len(wanted)
        and (media or not any(geometry.profile(one.profile).takes_media for one in layout))
    ]
    return sorted(candidates, key=distance)[:SUGGESTIONS]


def _reason(geometry: Geometry, wanted: Sequence[Instance]) -> str:
    if too_much := excess(geometry, wanted):
        return too_much
    # Leave out every instance that has no part in the clash.
    clash = list(wanted)
    for one in wanted:
        rest = clash.copy()
        rest.remove(one)
        if not fits(geometry, rest):
            clash = rest
    if len(clash) == 1:
        return _places(geometry, Instance(clash[0].profile))
    return "they would overlap, as " + " and ".join(dict.fromkeys(_places(geometry, one) for one in clash))


def _places(geometry: Geometry, instance: Instance) -> str:
    profile = geometry.profile(instance.profile)
    if instance.start is not None:
        return f"{profile.name} is fixed at slice {instance.start}"
    *others, last = map(str, profile.starts)
    return f"{profile.name} starts only at slice {', '.join(others)}{' or ' if others else ''}{last}"
