"""A layout as slices, as lines of text and as JSON."""

from collections.abc import Collection

from rich.text import Text

from gpuctl.model.mig.geometry import Geometry
from gpuctl.model.mig.layout import Instance, Instances, spell
from gpuctl.model.mig.solver import addable
from gpuctl.views import look
from gpuctl_widgets.slices import Slice, slices


def drawn(geometry: Geometry, placed: Instances, width: int, busy: Collection[Instance] = ()) -> Text:
    parts = [
        Slice(one.start or 0, geometry.profile(one.profile).size, _labels(one), one in busy) for one in placed
    ]
    return slices(parts, geometry.slices, width)


def ruler(geometry: Geometry, width: int) -> Text:
    unit = max(1, width // geometry.slices)
    return Text("".join(str(start).ljust(unit) for start in range(geometry.slices)).rstrip(), look.FAINT)


def room(geometry: Geometry, placed: Instances) -> str:
    profiles = [geometry.profile(one.profile) for one in placed]
    compute, memory = sum(one.compute for one in profiles), sum(one.size for one in profiles)
    return f"{compute} of {geometry.compute} compute slices, {memory} of {geometry.slices} memory slices"


def plan_lines(geometry: Geometry, placed: Instances, width: int) -> list[Text]:
    rows = [
        f"{spell((one,)):<16} {profile.id:>2}  {one.start:>5}  {profile.size:>4}"
        for one, profile in ((one, geometry.profile(one.profile)) for one in placed)
    ]
    more = addable(geometry, placed)
    return [
        Text.assemble((spell(placed), "bold"), f" on {geometry.name}: {room(geometry, placed)}"),
        Text(),
        ruler(geometry, width),
        drawn(geometry, placed, width),
        Text(),
        *([Text(f"{'PROFILE':<16} ID  START  SIZE", "bold"), *map(Text, rows), Text()] if rows else []),
        Text(f"There is room for one more of: {', '.join(more)}" if more else "Nothing more fits."),
    ]


def profile_lines(geometry: Geometry) -> list[Text]:
    rows = (
        f"{one.name:<16} {one.id:>2}  {one.size:>4}  {one.most:>4}  {','.join(map(str, one.starts))}"
        for one in geometry.profiles
    )
    return [Text(f"{'PROFILE':<16} ID  SIZE  MOST  STARTS", "bold"), *map(Text, rows)]


def plan_document(geometry: Geometry, placed: Instances) -> dict[str, object]:
    return {
        "instances": [
            {"profile": one.profile, "start": one.start, "size": geometry.profile(one.profile).size}
            | ({} if one.split is None else {"compute": one.devices})
            for one in placed
        ]
    }


def _labels(instance: Instance) -> tuple[str, ...]:
    compute, _, rest = instance.profile.partition(".")
    short = compute + rest.partition("gb")[2]
    if instance.split is None:
        return instance.profile, instance.profile.replace("gb", ""), short, compute
    shares = "+".join(f"{share}c" for share in instance.split) or "0c"
    return f"{instance.profile} as {shares}", f"{short} {shares}", compute
