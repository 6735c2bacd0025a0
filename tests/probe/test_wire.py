import typing

import pytest

from gpuctl.model import gpu, port, report
from gpuctl.probe import wire

MODEL = vars(gpu) | vars(port) | vars(report)
NESTED = [name for name, value in vars(wire).items() if typing.is_typeddict(value) and name in MODEL]


def test_every_nested_object_is_compared():
    others = {name for name, value in vars(wire).items() if typing.is_typeddict(value)} - set(NESTED)
    assert {name for name in others if not name.endswith("Frame")} == {"Start", "Beat"}


@pytest.mark.parametrize("name", NESTED)
def test_the_wire_has_the_fields_of_the_model(name):
    assert set(getattr(wire, name).__annotations__) == set(MODEL[name].__struct_fields__)
