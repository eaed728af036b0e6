import numpy as np
import pytest
from msgspec.structs import replace

from mailfilter.featurize import read_message
from mailfilter.featurize.tokens.groups import GROUPS
from mailfilter.featurize.tokens.hashing import BUCKETS, Features, hashed_features
from mailfilter.scoring.clues.text import text_points
from mailfilter.scoring.text.model import TextManifest, TextModel
from mailfilter.scoring.text.tuning import BAYES_DOUBT
from mailfilter.scoring.text.weighing import RATIO_STEPS, Bayes, Weighing
from tests.mail import invented

NOTHING = np.zeros(BUCKETS, np.float32)
REACHES = tuple(float(number + 1) for number in range(len(GROUPS)))


def features_of(**groups):
    parts = [groups.get(name, []) for name in GROUPS]
    buckets = np.array([bucket for part in parts for bucket in part], np.int32)
    return Features(buckets, np.array(list(map(len, parts))), np.full(len(GROUPS), 0.5, np.float32))


def bayes_with(*log_ratios):
    ratios = np.zeros(BUCKETS, np.int8)
    ratios[: len(log_ratios)] = np.array(log_ratios) * RATIO_STEPS
    return Bayes(ratios, REACHES)


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_gives_its_weights_and_its_lean_whichever_others_are_empty(group):
    weights = NOTHING.copy()
    weights[:3] = 1, 2, 4
    found = Weighing(weights, 0.25, bayes_with(5, 4, -2)).total(features_of(**{group: [0, 1, 2]}))
    lean = REACHES[GROUPS.index(group)] * 7 / (11 + BAYES_DOUBT)
    assert found == pytest.approx(0.25 + 3.5 + lean)


def test_no_number_of_features_takes_a_group_past_its_reach():
    weighing = Weighing(NOTHING, 0.0, bayes_with(*[-10] * 3000))
    reach = REACHES[GROUPS.index("words")]
    assert -reach < weighing.total(features_of(words=range(3000))) < -0.99 * reach


def test_a_message_without_features_gets_the_bias():
    assert Weighing(NOTHING, 1.5, bayes_with(3)).total(features_of()) == 1.5


def test_the_clues_add_up_to_the_total():
    generator, message = np.random.default_rng(0), read_message(invented(1, True))
    bayes = Bayes(generator.integers(-127, 128, BUCKETS, np.int8), REACHES)
    weighing = Weighing(generator.normal(size=BUCKETS).astype(np.float32), 2.0, bayes)
    features = replace(hashed_features(message), long_text=b"")
    clues = text_points(message, features, weighing)
    assert 2 + sum(clues.values()) == pytest.approx(weighing.total(features), abs=1e-3)


@pytest.mark.parametrize(
    ("total", "backstop_lead", "lead"),
    [(2, 0.5, 0.5), (2, -0.5, -1), (-0.1, 9, -3.1), (3.5, 9, 0.5)],
)
def test_the_backstop_decides_only_between_0_and_the_threshold(total, backstop_lead, lead):
    manifest = TextManifest(2, 0.0, 0, 0, 0.0, threshold=3.0)
    model = TextModel(
        manifest, Weighing(NOTHING, total), NOTHING, Weighing(NOTHING, 3 + backstop_lead)
    )
    assert model.lead(features_of(body=[1])) == pytest.approx(lead)
