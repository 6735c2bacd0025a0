from hypothesis import given, settings
from hypothesis import strategies as st

from gpuctl.model.mig.draft import draft_of
from gpuctl.model.mig.layout import parse_layout
from gpuctl.model.mig.models import MODELS
from gpuctl.model.mig.solver import solve
from tests import fleet
from tests.model.mig.scenes import running, sliced

NAMES = [profile.name for profile in MODELS["h100-80gb"].geometry.profiles]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["adding", "removing"]), st.sampled_from(NAMES)), max_size=20))
def test_any_edits_give_what_apply_would_make_and_keep_the_busy_instance(edits):
    draft = draft_of(sliced(0, "1g.10gb@1", "1g.10gb@0", "3g.40gb@4"), [running(0)])
    for edit, name in edits:
        draft = getattr(draft, edit)(name) or draft
    assert parse_layout("1g.10gb@1")[0] in draft.after
    assert solve(draft.geometry, parse_layout(draft.spec), draft.before, draft.busy) == draft.after


def test_a_whole_gpu_starts_off_and_one_of_no_known_model_has_no_draft():
    draft = draft_of(fleet.gpu(0), [])
    assert (draft.spec, draft.adding("7g.80gb").spec) == ("off", "7g.80gb")
    assert draft_of(fleet.gpu(0, name="Tesla V100-SXM2-32GB", mig_mode=None), []) is None
