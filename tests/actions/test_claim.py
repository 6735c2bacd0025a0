import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.actions.claim import claim_on, holder, new_claim
from gpuctl.config.settings import Settings
from tests import fleet


def drained(reason, by="root"):
    return fleet.scheduled(state="drained", flags=frozenset({"drain"}), reason=reason, reason_by=by)


@pytest.mark.parametrize(
    ("node", "who"),
    [
        (fleet.scheduled(), None),
        (drained("NHC: check_gpu failed"), None),
        (drained("Kill task failed (JobId=7)"), None),
        (drained("bad cable", by="eli"), "eli"),
        (drained("gpuctl: eli k3x9qa: bad cable"), "eli"),
        (drained(None, by=None), "somebody"),
    ],
)
def test_a_drain_belongs_to_a_person_or_to_nobody(node, who):
    assert holder(node, Settings().automatic_reasons) == who


def test_a_drain_keeps_the_reason_that_was_there():
    first = str(new_claim(drained("NHC: no IB"), "eli", "aaa", "cable"))
    assert first == "gpuctl: eli aaa: cable (was: NHC: no IB)"
    assert str(new_claim(drained(first), "eli", "aaa", "cable, failed")) == first.replace(
        "cable", "cable, failed"
    )
    assert (
        str(new_claim(drained(first), "erin", "bbb", "XID"))
        == "gpuctl: erin bbb: XID (was: eli: cable; NHC: no IB)"
    )


@given(st.text(min_size=1), st.text())
def test_no_text_can_change_who_holds_a_claim(text, old):
    claim = claim_on(drained(str(new_claim(drained(old), "erin", "bbb", "x" + text))))
    assert (claim.user, claim.id) == ("erin", "bbb")
