import pytest

from tests.actions.validate.site import Site


@pytest.fixture
def site_kind():
    return Site
