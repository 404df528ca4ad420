"""`drift`: few false alarms, the right column, and plain words."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from hgnn_jax import DomainAdapter, MultiTaskRegressor
from hgnn_jax.estimators.drift.testing import p_values
from tests.helpers import small_adapter, table

QUICKEST = {"sharing": "dmtl", "augment": "none", "steps": 1, "hidden": 1, "calibration": "none"}
WORDS = np.array(["the", "pain", "in", "chest", "back", "left", "right", "mild", "severe", "since", "monday"])


def patients(rows, seed):
    """The sites differ by far more than any change below, and one is tiny."""
    rng = np.random.default_rng(seed)
    site = rng.choice(["north", "south", "tiny"], rows, p=[0.5, 0.495, 0.005])
    return pd.DataFrame(
        {
            "age": rng.normal(54, 12, rows).round(),
            "lab": rng.lognormal(size=rows) + 100 * (site == "south") + 1000 * (site == "tiny"),
            "sex": rng.choice(["f", "m"], rows),
            "town": pd.Series(rng.zipf(1.3, rows) % 900).map("town {}".format),
            "born": pd.Timestamp("1960") + pd.to_timedelta(rng.integers(0, 9000, rows), "D"),
            "note": list(map(" ".join, rng.choice(WORDS, (rows, 6)))),
            "site": site,
        }
    )


def fitted(x, **settings):
    return MultiTaskRegressor(**QUICKEST, **settings).fit(x, np.arange(len(x)) % 7 / 2)


def drifted(model, x):
    return model.drift(x).query("drifted").change.to_dict()


@pytest.fixture(scope="module")
def model():
    return fitted(
        patients(1000, 0), task="site", time=None, unknown_task="shared", column_types={"town": "category"}
    )


def test_p_values_are_near_fishers():
    for before, old, after, new in [
        (10, 300, 30, 300),
        (0, 300, 4, 20),
        (150, 300, 1, 1),
        (2, 50, 900, 3000),
    ]:
        exact = scipy.stats.fisher_exact([[after, new - after], [before, old - before]], "greater").pvalue
        found = p_values(*map(np.array, (before / old, after / new, old, new)))
        assert exact / 2 < found < 5 * exact


def test_fresh_rows_seldom_raise_an_alarm(model):
    alarms = [bool(drifted(model, patients(rows, seed))) for rows in (1, 5, 40, 300) for seed in range(1, 11)]
    assert sum(alarms) <= 2 and not drifted(model, patients(20_000, 1))
    assert not drifted(model, patients(2000, 1).query("site == 'south'"))  # the mix of tasks is free


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("age", lambda x: x.age + 6, r"^mean 5\d\.\d to [56]\d\.\d"),
        ("age", lambda x: x.age + 12 * (x.site == "south"), r"^in task 'south', mean 5\d to 6\d"),
        ("age", lambda x: 54 + (x.age - 54) / 3, r"low values 1\d% to 0"),
        ("age", lambda x: x.age.mask(x.index % 10 == 0, -999), r"1\d% is outside training's range"),
        ("lab", lambda x: x.lab + 1, "^mean "),
        ("lab", lambda x: x.lab.mask(x.index % 4 == 0), r"^25% is now missing \(0% in training\)$"),
        ("sex", lambda x: x.sex.mask(x.index % 2 == 0, "f"), r"'f' [45]\d% to 7\d%"),
        (
            "sex",
            lambda x: x.sex.mask(x.index % 10 == 0, "x"),
            "10% are categories that the model does not know",
        ),
        ("town", lambda x: x.town.mask(x.index % 2 == 0, "Paris"), "categories that the model does not know"),
        ("born", lambda x: x.born + pd.Timedelta(days=2000), r"^mean 197\d-\d\d-\d\d to 197"),
        ("note", lambda x: x.note.str.replace("pain", "боль"), r"% of the words are new \(0% expected\)"),
    ],
)
def test_a_change_is_found_in_its_column_alone_and_put_into_words(model, column, change, words):
    x = patients(300, 1)
    found = model.drift(x.assign(**{column: change(x)}))
    assert list(found.index) == list(x)[:-1] and list(found.index[found.drifted]) == [column]
    assert found.change.str.contains(words)[column] and found.distance.between(0, 1).all()


def test_predict_makes_one_note_from_the_same_test(model, caplog):
    x = patients(300, 1)
    model.predict(x)
    model.predict(x[:1])
    assert "differ" not in caplog.text
    model.predict(changed := x.assign(age=x.age + 12, sex="m"))
    (note,) = [message for message in caplog.messages if "differ" in message]
    assert all(f"{name!r} ({change})" in note for name, change in drifted(model, changed).items())


def test_a_new_task_may_have_its_own_means_but_not_its_own_gaps(model):
    x = patients(300, 1).query("site == 'north'").assign(site="new")
    assert not drifted(model, x.assign(age=x.age + 6))
    assert drifted(model, x.assign(age=np.nan)) == {
        "age": "in the new tasks, 100% is now missing (0% in training)"
    }


def test_among_many_small_tasks_new_ones_are_no_drift():
    rng = np.random.default_rng(0)
    sizes = rng.geometric(0.3, 1500)
    artist = np.repeat(np.arange(1500), sizes)
    x = pd.DataFrame({"artist": artist, "fame": sizes[artist] + rng.normal(size=len(artist))})
    x = x.assign(album=x.artist.map("album {}".format)).sample(frac=1, random_state=0)
    model = fitted(
        x[:3000], task="artist", unknown_task="shared", subject=None, column_types={"album": "category"}
    )
    assert not drifted(model, x[3000:])


def test_rows_of_one_person_or_one_day_count_as_few():
    def visits(people, days, seed):
        rng = np.random.default_rng(seed)
        person, day = np.divmod(np.arange(people * days), days)
        return pd.DataFrame(
            {
                "patient": person + 1000 * seed,
                "day": day + 100 * seed,
                "height": rng.normal(size=people)[person],
                "weather": rng.normal(size=days)[day],
                "pulse": rng.normal(size=len(day)),
            }
        )

    model = fitted(visits(40, 40, 0), subject="patient", time="day")
    batches = [visits(*shape, seed) for shape in ((300, 1), (3, 100), (30, 30)) for seed in range(1, 6)]
    assert not any(drifted(model, x) or drifted(model, x.drop(columns="patient")[:40]) for x in batches)
    night = batches[0]
    assert list(drifted(model, night.assign(pulse=night.pulse + 0.5, weather=np.nan))) == ["weather", "pulse"]


def test_values_that_a_file_has_rounded_are_the_same():
    x = pd.DataFrame({"share": np.arange(600) % 3 / 3 + 1 / 7, "fixed": np.float32(0.1)})
    assert not drifted(fitted(x), x.astype(float).map(lambda value: float(f"{value:.6g}")))


def test_features_are_tested_as_a_whole():
    x = np.random.default_rng(0).normal(size=(700, 200))
    model = fitted(x[:400])
    assert not drifted(model, x[400:]) and drifted(model, x[400:] + 0.5) == {
        "features": "they are unlike those of training"
    }


def test_an_adapter_compares_with_its_target_and_notes_what_it_cannot_use(caplog):
    source, target = table(), table(seed=1)
    x, moved = (
        own.drop(columns=["outcome", "site"])
        for own in (source, target.assign(a=target.a + 20, colour="green"))
    )
    model = DomainAdapter("source_only", **small_adapter("source_only")).fit(x, source.outcome, moved)
    assert "the target differs from the source in column 'colour' (100% are categories" in caplog.text
    assert not drifted(model, moved) and "a" in drifted(model, x)
