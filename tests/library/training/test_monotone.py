"""Monotone features: exact on the stored form, cheap where true, and refused where they have no meaning."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from breakeven import BreakevenClassifier
from breakeven._base.serialisation import pack, unpack
from breakeven.decision.choice import MODEL_PROBABILITY, PROBABILITY, choose
from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Layer, Model, Spline, Trees
from breakeven.model.scorer import Scorer
from breakeven.training.base_learners.logistic_loss import minimise_quadratic
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.ensemble import default
from breakeven.training.ensemble.stack import _WeightedSum
from breakeven.training.monotone.guarantee import check_order
from tests.support.problems import draw, fit, fit_fast, loans, predict, table_of

DIRECTIONS = {"income": -1, "utilisation": 1, "late": 1, "owner": -1}
LARGEST = np.finfo(float).max


def applicants(rows, seed=0):
    """The truth breaks every direction somewhere, so that each learner is tempted to."""
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10, 0.6, rows).round()
    utilisation = rng.choice([0.3, 0.1 + 0.2, *rng.random(60)], rows)  # two of them differ by a rounding error
    late = rng.poisson(1.0, rows)
    is_owner = rng.random(rows) < 0.4
    age = rng.normal(size=rows)
    z = np.log(income) - 10
    logits = -2 - z + np.sin(7 * z) + 2 * utilisation * age + 0.8 * (late == 1) + is_owner * (age - 0.5)
    columns = {
        "income": np.where(rng.random(rows) < 0.1, np.nan, income),
        "utilisation": utilisation,
        "late": late,
        "owner": np.where(is_owner, "yes", "no"),
        "age": age,
        "region": rng.choice(list("abcd"), rows),
        "y": draw(rng, logits),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def awkward_rows(model, frame, count):
    rng = np.random.default_rng(0)
    rows = encode_dataset(table_of(frame[:count]), model.features)
    is_swapped = rng.random(rows.shape) < 0.25
    rows[is_swapped] = rng.choice([np.nan, np.nan, -LARGEST, LARGEST, 0.0, -1.0], is_swapped.sum())
    return rows


def dense_grid(model, index):
    """Every knot and cut of a feature with the floats around it, points between them, and extremes."""
    if model.features[index].type == "category":
        return np.array([0.0, 1.0])
    points = []
    for number, column in enumerate(model.columns):
        if isinstance(column, Spline) and column.feature == index:
            points += [column.breaks, np.linspace(column.breaks[0], column.breaks[-1], 50)]
            for trees in (member for member in model.members if isinstance(member, Trees)):
                cuts = trees.low[trees.column == number]
                points.append(np.interp(cuts, column.coefficients[:, 0], column.breaks[:-1]))
    points = np.unique(np.concatenate([np.arange(40.0), *points]))
    neighbours = points[:, None] + np.arange(-4, 5) * np.spacing(points)[:, None]
    return np.unique(np.append(neighbours, [-LARGEST, -1e300, 1e300, LARGEST]))


def wrong_steps(model, frame, directions):
    """Counts the steps against each direction, in the log-odds and in the probabilities under several priors."""
    scorer = Scorer(unpack(pack(model), Model))
    rows = awkward_rows(model, frame, 40)
    counts = dict.fromkeys(directions, 0)
    for index, feature in enumerate(model.features):
        if feature.name not in directions:
            continue
        grid = dense_grid(model, index)
        swept = np.repeat(rows, len(grid), axis=0)
        swept[:, index] = np.tile(grid, len(rows))
        logits = scorer.logits(swept)
        outputs = [logits[:, 1]]
        for shift in (-9.3, 0.7, 1.9):
            decisions = choose(logits, np.array([[-0.1, shift]]), np.ones((1, 2, 2)), np.zeros((2, 2)))
            outputs += [decisions[PROBABILITY], decisions[MODEL_PROBABILITY]]
        steps = np.diff(np.reshape(outputs, (-1, len(grid))))
        counts[feature.name] += int((~(directions[feature.name] * steps >= 0)).sum())
    return counts


@pytest.fixture(scope="module")
def with_every_learner():
    """A model in which each base learner has an equal weight and its least regularised candidate."""

    def equal_blend(self, out_of_fold):
        candidates = [len(scores) - 1 for scores in out_of_fold.scores]
        assert len(candidates) == 6
        return _WeightedSum(candidates, np.full(6, 1 / 6), -1.5)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(default.DefaultEnsemble, "blend", equal_blend)
        return fit(applicants(1200), monotone=DIRECTIONS).model


def test_every_base_learner_is_exactly_monotone_under_any_prior(with_every_learner):
    assert wrong_steps(with_every_learner, applicants(40, seed=1), DIRECTIONS) == dict.fromkeys(DIRECTIONS, 0)


@pytest.mark.parametrize(("slope", "intercept"), [(1e-3, -0.4), (0.83, 0.3), (7.0, -2.0)])
def test_a_recalibration_keeps_the_order(with_every_learner, slope, intercept):
    stack = with_every_learner.stack
    recalibrated = replace(with_every_learner, stack=Layer(slope * stack.weights, slope * stack.bias + intercept))
    assert wrong_steps(recalibrated, applicants(40, seed=1), {"utilisation": 1}) == {"utilisation": 0}


def test_the_fast_effort_is_monotone_only_when_asked():
    frame = applicants(1500).with_columns(w=pl.int_range(1500) % 3 + 1)
    assert not any(wrong_steps(fit_fast(frame, monotone=DIRECTIONS, weight="w").model, frame, DIRECTIONS).values())
    assert all(wrong_steps(fit_fast(frame, weight="w").model, frame, DIRECTIONS).values())


def test_a_model_whose_every_feature_is_monotone():
    frame = applicants(300).select("income", "owner", "y")
    directions = {"income": -1, "owner": -1}
    fitted = fit(frame, monotone=directions)
    assert wrong_steps(fitted.model, frame, directions) == {"income": 0, "owner": 0}
    assert fitted.metrics["auc"] > 0.55


def test_a_monotone_feature_is_no_code_and_is_in_no_combination():
    """As a code, and combined with the shop, the grade would tell far more."""
    rng = np.random.default_rng(0)
    grade, shop = rng.integers(0, 40, 4000), rng.integers(0, 6, 4000)
    is_owner = rng.random(4000) < 0.5
    logits = 1.5 * rng.normal(size=40)[grade] + 1.5 * rng.normal(size=(6, 2))[shop, is_owner * 1] - 2
    frame = pl.DataFrame({"grade": grade, "shop": shop.astype(str), "owner": is_owner, "y": draw(rng, logits)})
    directions = {"grade": 1, "owner": 1}
    fitted = fit_fast(frame, monotone=directions)
    assert wrong_steps(fitted.model, frame, directions) == {"grade": 0, "owner": 0}
    assert fitted.monotone_cost.savings_lost > 0.1


def test_training_would_notice_a_step_the_wrong_way(with_every_learner):
    features = tuple(replace(feature, monotone=-feature.monotone) for feature in with_every_learner.features)
    rows = encode_dataset(table_of(applicants(50)), features)
    with pytest.raises(RuntimeError, match="not monotone"):
        check_order(replace(with_every_learner, features=features), rows)


def test_a_true_direction_costs_nothing():
    frame, _ = loans(3000)
    new, truth = loans(10_000, seed=1)
    fitted = fit_fast(frame, monotone={"A": 1})
    low, high = fitted.monotone_cost.savings_lost_interval
    assert low < 0 < high < 0.03
    assert fitted.warnings == []
    assert np.abs(predict(fitted, new) - truth).mean() < 1.03 * np.abs(predict(fit_fast(frame), new) - truth).mean()


@pytest.mark.parametrize("prior", [None, 0.02])
def test_a_false_direction_is_kept_and_its_cost_is_that_of_the_held_out_decisions(prior):
    frame, _ = loans(3000)
    fitted = fit_fast(frame, monotone={"a": -1}, prior=prior, positive="1")

    def savings(evidence):
        is_positive = evidence.labels == 1
        share = prior or is_positive.mean()
        odds = evidence.probabilities[:, 1] / evidence.probabilities[:, 0]
        odds *= share / (1 - share) * (~is_positive).sum() / is_positive.sum()
        by_price = []
        for ratio in [5, 20, *(multiple * (1 - share) / share for multiple in (0.5, 1, 2))]:
            is_flagged = odds > 1 / ratio
            cost = (1 - share) * is_flagged[~is_positive].mean() + ratio * share * (~is_flagged[is_positive]).mean()
            by_price.append(1 - cost / min(1 - share, ratio * share))
        return np.mean(by_price)

    cost = fitted.monotone_cost
    assert cost.savings == pytest.approx(savings(fitted.evidence))
    assert cost.unconstrained_savings == pytest.approx(savings(fit_fast(frame).evidence))
    assert cost.savings_lost == pytest.approx(cost.unconstrained_savings - cost.savings)
    assert cost.savings_lost_interval[0] > 0.03
    assert [(warning.code, warning.parts.get("column")) for warning in fitted.warnings] == [
        ("data_against_monotone", "a")
    ]
    assert wrong_steps(fitted.model, frame, {"a": -1}) == {"a": 0}


@pytest.mark.parametrize("direction", [1, -1])
def test_a_score_column_takes_the_stated_direction(direction):
    frame, _ = loans(1500)
    fitted = fit(frame, score_column="a", monotone={"a": direction})
    assert wrong_steps(fitted.model, frame, {"a": direction}) == {"a": 0}
    assert ("data_against_monotone" in [warning.code for warning in fitted.warnings]) == (direction == -1)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"monotone": {"incom": -1}}, "unknown_column", 'Did you mean "income"'),
        ({"monotone": {"income": 0}}, "invalid_monotone", "direction"),
        ({"monotone": {"income": True}}, "invalid_monotone", "direction"),
        ({"monotone": {"income": "-1"}}, "invalid_monotone", "direction"),
        ({"monotone": {"income": -1, "Income": 1}}, "invalid_monotone", "twice"),
        ({"monotone": {"region": 1}}, "invalid_monotone", "no order"),
        ({"monotone": {"born": 1}}, "invalid_monotone", "age in days"),
        ({"monotone": {"remark": 1}}, "invalid_monotone", "type text"),
        ({"monotone": {"y": 1}}, "invalid_monotone", "not a feature"),
        ({"monotone": {"income": -1}, "ignore": ("income",)}, "invalid_monotone", "not a feature"),
        ({"monotone": {"income": -1}, "score_column": "age"}, "invalid_monotone", "not a feature"),
    ],
)
def test_a_direction_with_no_meaning_is_refused(options, code, words):
    vocabulary = ["late", "rent", "new", "job", "car", "repair", "family", "moved", "loan", "bank"]
    remark = pl.Series([" ".join(row) for row in np.random.default_rng(0).choice(vocabulary, (200, 6))])
    frame = applicants(200).with_columns(born=pl.int_range(200).cast(pl.Date), remark=remark)
    with pytest.raises(InvalidInput) as caught:
        fit_fast(frame, **options)
    assert caught.value.code == code and words in caught.value.detail


def test_more_than_two_classes_are_refused():
    with pytest.raises(InvalidInput, match="monotone is for two classes"):
        fit_fast(applicants(300).with_columns(y=pl.int_range(300) % 3), positive="2", monotone={"income": -1})


def test_a_strategy_holds_the_directions_or_refuses_them():
    frame = applicants(400)
    for name, strategy in STRATEGIES.items():
        if "monotone" in strategy.can_use:
            model = fit_fast(frame, strategy=name, monotone=DIRECTIONS).model
            assert not any(wrong_steps(model, frame, DIRECTIONS).values()), name
        else:
            with pytest.raises(InvalidInput, match=f'"{name}" cannot keep'):
                fit_fast(frame, strategy=name, monotone=DIRECTIONS)


def test_the_estimator_takes_directions_by_name():
    frame = applicants(600).select("utilisation", "age", "y")
    X = frame.drop("y").to_numpy()
    estimator = BreakevenClassifier(monotone={"x0": 1}, effort="fast", prior=0.03, positive=1).fit(X, frame["y"])
    assert (estimator.predict_proba(X + np.array([0.2, 0]))[:, 1] >= estimator.predict_proba(X)[:, 1]).all()
    assert estimator.monotone_cost_["savings"] > 0
    with pytest.raises(ValueError, match="x0, x1"):
        BreakevenClassifier(monotone=[1, 0]).fit(X, frame["y"])


def test_a_constrained_minimum_lies_on_the_bound_that_it_would_cross():
    hessian = np.array([[2.0, 1.0], [1.0, 2.0]])
    linear_term = np.array([3.0, 0.0])
    assert minimise_quadratic(hessian, linear_term) == pytest.approx([2, -1])
    assert minimise_quadratic(hessian, linear_term, np.eye(2)) == pytest.approx([1.5, 0])
