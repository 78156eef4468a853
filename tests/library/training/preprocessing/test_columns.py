from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from tests.support.problems import auc, draw, fit, fit_fast, loans, predict


def names_of(fitted):
    return [feature.name for feature in fitted.model.features]


def test_identifiers_constants_and_free_text_are_left_out_and_named():
    rng = np.random.default_rng(0)
    frame = loans(600)[0].with_columns(
        line=rng.permutation(600),
        customer_id=rng.choice(10**9, 600, replace=False),
        salary=rng.choice(10**6, 600, replace=False),
        reference=pl.Series([f"R-{i}" for i in range(600)]),
        note=pl.Series([f"called about parcel number {i % 400}" for i in range(600)]),
        country=pl.lit("DE"),
        ticked=pl.when(pl.col("b") > 0).then(1),
    )
    fitted = fit_fast(frame)
    identifiers = dict.fromkeys(["line", "customer_id", "reference"], "identifier")
    assert fitted.left_out == identifiers | {"note": "free text", "country": "constant"}
    assert names_of(fitted) == ["a", "b", "noise", "kind", "salary", "ticked"]
    assert all(name in fitted.warnings[-1].detail for name in fitted.left_out)
    assert names_of(fit_fast(frame, features=("a", "line", "country"))) == ["a", "line", "country"]


def test_a_table_of_useless_columns_is_refused():
    with pytest.raises(InvalidInput, match="identifier") as caught:
        fit_fast(loans(600)[0].select("y").with_row_index())
    assert caught.value.code == "no_features"


def test_hours_and_weekdays_are_learned_and_hold_in_later_years():
    rng = np.random.default_rng(0)
    times = pl.Series([datetime(2024, 1, 1) + timedelta(minutes=int(m)) for m in np.sort(rng.integers(0, 10**6, 5000))])
    logits = (2.0 * (times.dt.hour() < 5) + 2.0 * (times.dt.weekday() == 3) - 3.5).to_numpy()
    frame = pl.DataFrame({"at": times, "y": draw(rng, logits)})
    later = frame[2500:]
    assert auc(predict(fit(frame[:2500]), later), later["y"]) > auc(logits[2500:], later["y"]) - 0.04


def test_a_category_of_a_hundred_thousand_values_is_learned_without_leaking():
    rng = np.random.default_rng(0)
    shop = np.append(np.arange(100_000), rng.integers(0, 2000, 50_000))
    logits = 2.5 * (shop % 5 == 0) - 3
    frame = pl.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": rng.normal(size=len(shop))})
    fitted = fit_fast(frame.with_columns(y=draw(rng, logits)), cores=2)
    assert len(fitted.model.features[0].categories) == 2000  # the others have one row each
    assert 0.6 < fitted.metrics["auc"] < 0.75
    assert auc(predict(fitted, frame[:2000]), shop[:2000] % 5 == 0) > 0.95


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("y") * 10 + pl.col("b"),
        pl.when(pl.col("y") == 1).then(pl.lit("closed")).otherwise("kind"),
        pl.when((pl.col("y") == 1) & (pl.col("b") > -0.7)).then("a"),
    ],
    ids=["number", "category", "filled in for most positives"],
)
def test_a_leak_is_named_in_the_first_warning(leak):
    warnings = fit_fast(loans(1500)[0].with_columns(after=leak, same=1)).warnings
    assert warnings[0].detail.startswith('POSSIBLE LEAK: the column "after"')
    assert sum("LEAK" in warning.detail for warning in warnings) == 1


def test_a_leak_is_found_when_every_tenth_row_is_positive():
    frame = loans(1000)[0].with_columns(y=pl.int_range(pl.len()) % 10 == 0).with_columns(after="y")
    assert '"after"' in fit_fast(frame).warnings[0].detail


def test_extreme_and_nearly_empty_columns_train():
    frame = loans(600)[0].with_columns(
        huge=pl.col("a") * 1e307,
        tiny=pl.col("b") * 1e-310,
        outlier=pl.when(pl.int_range(pl.len()) == 3).then(1e300).otherwise("a"),
        once=pl.when(pl.int_range(pl.len()) == 5).then(1.0),
        close=1e15 + (pl.col("b") * 2).round(),
    )
    fitted = fit(frame)
    assert fitted.metrics["auc"] > 0.65
    assert np.isfinite(predict(fitted, frame)).all()


@pytest.mark.parametrize("values", [[1.0] * 20, [1.0, *[None] * 19], [0.0, 1.0] * 10, list("abc" * 7)[:20]])
def test_the_smallest_table_trains(values):
    frame = pl.DataFrame({"x": values, "y": [0] * 10 + [1] * 10})
    assert predict(fit(frame, features=("x",)), frame) == pytest.approx(0.5, abs=0.15)
