"""A layout being edited. Every edit leaves one that fits, with the busy instances where they are."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from gpuctl.model.gpu import GpuState, Process
from gpuctl.model.mig.geometry import Geometry
from gpuctl.model.mig.layout import Instance, Instances, Layout, spell, spell_exactly
from gpuctl.model.mig.models import geometry_of
from gpuctl.model.mig.seen import seen_instances
from gpuctl.model.mig.solver import fits, solve


class Draft(Struct, frozen=True):
    geometry: Geometry
    before: Layout
    busy: Instances
    guessed: bool
    """The driver hides the places of `before`, so they are only one way that it could be."""
    spare: Layout
    """What is wanted beside the busy instances, wherever it fits."""

    @property
    def after(self) -> Layout:
        if self.spare is None:
            return None
        return solve(self.geometry, (*self._fixed, *self.spare), self.before or (), self.busy)

    @property
    def spec(self) -> str:
        """Without places, so that each GPU keeps what it can. Only places tell split instances apart."""
        after = self.after
        return spell_exactly(after) if any(one.split for one in after or ()) else spell(after)

    @property
    def _fixed(self) -> Instances:
        return tuple(map(_anywhere, self.busy)) if self.guessed else self.busy

    def count(self, profile: str) -> int:
        return sum(one.profile == profile for one in (*self.busy, *(self.spare or ())))

    def room_for(self, profile: str) -> int:
        wanted, more = [*self._fixed, *(self.spare or ())], 0
        while fits(self.geometry, wanted := [*wanted, Instance(profile)]):
            more += 1
        return more

    def adding(self, profile: str) -> "Draft | None":
        return (
            replace(self, spare=(*(self.spare or ()), Instance(profile))) if self.room_for(profile) else None
        )

    def removing(self, profile: str) -> "Draft | None":
        places = [place for place, one in enumerate(self.spare or ()) if one.profile == profile]
        if self.spare is None or not places:
            return None
        return replace(self, spare=self.spare[: places[-1]] + self.spare[places[-1] + 1 :])

    def becoming(self, layout: Layout) -> "Draft | None":
        """None if it does not fit, or leaves out a busy instance."""
        if layout is None:
            return None if self.busy else replace(self, spare=None)
        wanted, busy = Counter(map(_anywhere, layout)), Counter(map(_anywhere, self.busy))
        spare = tuple((wanted - busy).elements())
        if busy - wanted or not all(self.geometry.has(one.profile) for one in spare):
            return None
        return replace(self, spare=spare) if fits(self.geometry, (*self._fixed, *spare)) else None


def draft_of(gpu: GpuState, processes: Iterable[Process]) -> Draft | None:
    """None where the GPU has no MIG, or profiles that are not in the table."""
    geometry, seen = geometry_of(gpu.name), seen_instances(gpu)
    if (
        geometry is None
        or gpu.mig_mode is None
        or not all(geometry.has(one.profile) for one in seen.values())
    ):
        return None
    if not gpu.mig_mode:
        return Draft(geometry, None, (), False, None)
    if (before := solve(geometry, list(seen.values()))) is None:
        return None
    running = {process.gi for process in processes if process.pci == gpu.pci}
    unclaimed, busy = list(before), []
    for one in (one for gi, one in seen.items() if gi in running):
        busy.append(next(placed for placed in unclaimed if one in (placed, _anywhere(placed))))
        unclaimed.remove(busy[-1])
    guessed = any(one.start is None for one in seen.values())
    return Draft(geometry, before, tuple(busy), guessed, tuple(map(_anywhere, unclaimed)))


def _anywhere(instance: Instance) -> Instance:
    return replace(instance, start=None)
