"""The profiles of each GPU model, for when there is no GPU to ask."""

import re
from functools import lru_cache
from typing import NamedTuple

from gpuctl.model.errors import UsageError
from gpuctl.model.mig.geometry import Geometry, Profile


class Model(NamedTuple):
    geometry: Geometry
    product: str
    """A pattern for the name that the driver gives it."""
    pci_id: str
    """Of its commonest board, as a mig-parted file writes it."""


def _seven_way(name: str, one: int, two: int, four: int, eight: int) -> Geometry:
    """Takes the gigabytes in the names of the profiles with so many memory slices."""
    anywhere = tuple(range(7))
    return Geometry(
        name,
        (
            Profile(f"1g.{one}gb", 19, 1, anywhere, 7),
            Profile(f"1g.{one}gb+me", 20, 1, anywhere, 1),
            Profile(f"1g.{two}gb", 15, 2, (0, 2, 4, 6), 4),
            Profile(f"2g.{two}gb", 14, 2, (0, 2, 4), 3),
            Profile(f"3g.{four}gb", 9, 4, (0, 4), 2),
            Profile(f"4g.{four}gb", 5, 4, (0,), 1),
            Profile(f"7g.{eight}gb", 0, 8, (0,), 1),
        ),
    )


_A30 = Geometry(
    "a30",
    (
        Profile("1g.6gb", 14, 1, (0, 1, 2, 3), 4),
        Profile("1g.6gb+me", 21, 1, (0, 1, 2, 3), 1),
        Profile("2g.12gb", 5, 2, (0, 2), 2),
        Profile("2g.12gb+me", 6, 2, (0, 2), 1),
        Profile("4g.24gb", 0, 4, (0,), 1),
    ),
)

MODELS = {
    model.geometry.name: model
    for model in (
        Model(_A30, r"\bA30\b", "0x20b710de"),
        Model(_seven_way("a100-40gb", 5, 10, 20, 40), r"\bA[18]00\b.*\b40GB", "0x20b010de"),
        Model(_seven_way("a100-80gb", 10, 20, 40, 80), r"\bA[18]00\b.*\b80GB", "0x20b210de"),
        Model(_seven_way("h100-80gb", 10, 20, 40, 80), r"\bH[18]00 (80GB|PCIe)", "0x233010de"),
        Model(_seven_way("h100-nvl", 12, 24, 47, 94), r"\bH[18]00 NVL", "0x232110de"),
        Model(_seven_way("h200", 18, 35, 71, 141), r"\bH200\b", "0x233510de"),
        Model(_seven_way("b200", 23, 45, 90, 180), r"\bB200\b", "0x290110de"),
    )
}
_ALSO = {"a30-24gb": "a30", "h100-94gb": "h100-nvl"}


@lru_cache(maxsize=64)
def geometry_of(product: str | None) -> Geometry | None:
    """By the driver's name for the GPU, such as `NVIDIA H100 80GB HBM3`."""
    found = (model for model in MODELS.values() if re.search(model.product, product or "", re.IGNORECASE))
    return next((model.geometry for model in found), None)


def model_named(name: str) -> Model:
    """By the name that a user gives."""
    key = re.sub(r"[\s_]+", "-", name.strip().lower())
    if model := MODELS.get(_ALSO.get(key, key)):
        return model
    if geometry := geometry_of(name.strip()):
        return MODELS[geometry.name]
    raise UsageError(f"there is no table of profiles for {name[:40]!r}", f"Use one of {', '.join(MODELS)}")
