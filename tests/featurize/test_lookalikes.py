import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.featurize.sender.lookalikes import is_misspelling, is_one_edit, skeleton


@pytest.mark.parametrize(
    "name", ["Millwood", "rnillwood", "m1l1w00d", "mill-vvood", "mіllwооd", "xn--millwd-0xaa"]
)
def test_skeletons_stay_as_ledgers_hold_them(name):
    assert skeleton(name) == "mlllwood"


@pytest.mark.parametrize(
    ("other", "one_edit", "misspelling"),
    [
        ("garden", False, False),
        ("gardn", True, True),
        ("gardens", True, True),
        ("graden", True, True),
        ("gardan", True, True),
        ("warden", True, False),
        ("gardeners", False, False),
        ("gerdan", False, False),
    ],
)
def test_edits(other, one_edit, misspelling):
    assert is_one_edit("garden", other) == is_one_edit(other, "garden") == one_edit
    assert is_misspelling("garden", other) == misspelling


@settings(max_examples=300)
@given(st.text("ab", max_size=5), st.text("ab", max_size=5))
def test_one_edit_agrees_with_trying_every_edit(one, other):
    cuts = [(one[:place], one[place:]) for place in range(len(one) + 1)]
    edits = {a + new + b[drop:] for a, b in cuts for new in ("", "a", "b") for drop in (0, 1)}
    edits |= {a + b[:2][::-1] + b[2:] for a, b in cuts}
    assert is_one_edit(one, other) == (other in edits - {one})
