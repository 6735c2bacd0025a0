"""Exhaustive cases, of which only a few are in the default run."""

import pytest


def sampled(cases, *quick):
    """`quick` are the places of those that are not marked slow."""
    return [
        pytest.param(*case, marks=() if place in quick else pytest.mark.slow)
        for place, case in enumerate(cases)
    ]
