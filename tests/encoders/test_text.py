"""Sentences, many categories and wide sparse rows: how they are condensed, and BERT's embeddings."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from hgnn_jax import InputError, MultiTaskClassifier, load
from hgnn_jax.data.reading import read
from hgnn_jax.encoders import sparse
from hgnn_jax.encoders.condensing import ridge
from hgnn_jax.encoders.labels.adaptation import AdaptationLabels
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.targets import Classes, Values
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.preprocessing import preprocess_adaptation, preprocess_multitask
from hgnn_jax.pretrained import text_models
from tests.helpers import SMALL
from tests.needs import unavailable
from tests.texts import VOCABULARY, sentences, write_bert


def preprocessed(X, y, target=Classes, task=None, weight=None, **settings):
    return preprocess_multitask(EncoderSettings(**settings), target, X, FitLabels(y, task, weight))


def column(encoder, x, name):
    return x[:, [entry.get("derived") for entry in encoder.describe()].index(name)]


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_ridge_is_the_closed_form_on_each_columns_own_rows():
    rng = np.random.default_rng(0)
    x, y, prior = rng.normal(size=(30, 50)) / 7, rng.normal(size=(30, 3)), rng.uniform(0.1, 2, (50, 3))
    known = rng.random((30, 3)) < 0.7
    found = ridge(scipy.sparse.csr_array(x), y, known, 0.5, prior)
    for i, rows in enumerate(known.T):
        expected = np.linalg.solve(x[rows].T @ x[rows] + np.diag(0.5 / prior[:, i]), x[rows].T @ y[rows, i])
        np.testing.assert_allclose(found[:, i], expected, atol=5e-3)


def test_sentences_in_a_list_or_a_column_are_scored_for_new_rows():
    (text, y), (new, new_y) = sentences(100), sentences(100, seed=1)
    encoder = preprocessed(text, y).encoder
    assert correlation(column(encoder, encoder.transform(new), "score 0"), new_y) > 0.9
    named = preprocessed(pd.DataFrame({"review": text}), y).encoder
    for rows in (new, pd.Series(new), np.array(new), pd.DataFrame({"review": new})):
        np.testing.assert_array_equal(named.transform(rows), encoder.transform(new))
    assert not encoder.transform([None, "", "the"])[:2].any()
    with pytest.raises(InputError, match="this model does not take images"):
        encoder.transform(["a.jpg", "b.png"])


@pytest.mark.parametrize("kind", ["sentences", "categories"])
def test_a_training_rows_score_does_not_know_its_label(kind):
    rng = np.random.default_rng(0)
    names = [f"w{i}" for i in rng.integers(0, 400, 1000)]
    X = (
        [f"{name} and {rng.integers(10**6)} more" for name in names]
        if kind == "sentences"
        else pd.DataFrame({"c": names})
    )
    noise = rng.integers(0, 2, 1000)
    found = preprocessed(X, noise)
    assert abs(correlation(column(found.encoder, found.problem.x, "score 0"), noise)) < 0.1
    assert correlation(column(found.encoder, found.encoder.transform(X), "score 0"), noise) > 0.5


def test_thousands_of_categories_are_used():
    rng = np.random.default_rng(0)
    effect, shop = rng.normal(size=2000), rng.integers(0, 2000, 9000)
    encoder = preprocessed(pd.DataFrame({"shop": [f"s{i}" for i in shop]}), effect[shop], Values).encoder
    x = encoder.transform(pd.DataFrame({"shop": [f"S{i}" for i in range(2000)]}))
    assert x.shape == (2000, 32) and correlation(column(encoder, x, "score 0"), effect) > 0.95


def test_tasks_that_disagree_get_their_own_scores():
    text, y = sentences(300)
    task = np.arange(300) % 2
    found = preprocessed(text, y ^ task, task=task)
    own = [correlation(column(found.encoder, found.problem.x, f"score {i}"), y) for i in (1, 2)]
    assert own[0] > 0.9 and own[1] < -0.9


def test_labels_that_do_not_count_teach_the_scores_nothing():
    (text, y), (new, new_y) = sentences(100), sentences(20, seed=1)
    weight = np.arange(100) >= 30
    a, b = (preprocessed(text, np.where(weight, y, other), weight=weight).encoder for other in (0, 1))
    np.testing.assert_array_equal(a.transform(new), b.transform(new))
    several = preprocessed(text, pd.DataFrame({"p": np.where(weight, y, np.nan), "q": 1 - y})).encoder
    scores = [correlation(column(several, several.transform(new), f"score {i}"), new_y) for i in (0, 1)]
    assert scores[0] > 0.9 and scores[1] < -0.9
    adapting = preprocess_adaptation(EncoderSettings(), Classes, text, new, AdaptationLabels(y))[0]
    assert correlation(column(adapting.encoder, adapting.problem.x[100:], "score 0"), new_y) > 0.9


def test_wide_svmlight_files_stay_sparse_and_are_condensed(tmp_path):
    rng = np.random.default_rng(0)
    for name, top in (("north", 90_000), ("south", 5_000_000)):
        lines = [f"{i % 2} {7 + i % 2}:1 {rng.integers(10, top)}:2.5" for i in range(60)]
        (tmp_path / f"{name}.svm").write_text("\n".join(lines))
    data = read(tmp_path)
    assert isinstance(data.x, sparse.Sparse) and data.x.nnz == 240 and data.x.shape[1] > 10**6
    assert len(set(data.row_keys())) == 120
    train, test = data.only("north"), data.only("south")
    model = MultiTaskClassifier("dmtl", "none", **SMALL).fit(train.x, train.y)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").score(test.x, test.y) == 1
    with pytest.raises(InputError, match="has 5 features"):
        model.predict(np.ones((2, 5)))


def bert_by_loops(w, text):
    """Each token's output."""

    def dense(name, x):
        return w[f"{name}.weight"] @ x + w[f"{name}.bias"]

    def norm(name, x):
        return (x - x.mean()) / x.std() * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    tokens = [VOCABULARY.index(word) for word in ("[CLS]", *text.lower().split()[:18], "[SEP]")]
    words, places, segments = (
        w[f"embeddings.{k}_embeddings.weight"] for k in ("word", "position", "token_type")
    )
    xs = [norm("embeddings", words[token] + places[i] + segments[0]) for i, token in enumerate(tokens)]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        q, k, v = (
            [dense(f"{layer}.attention.self.{part}", x) for x in xs] for part in ("query", "key", "value")
        )
        for i, x in enumerate(xs):
            attended = np.zeros(8)
            for head in (slice(0, 4), slice(4, 8)):
                odds = [math.exp(q[i][head] @ key[head] / 2) for key in k]
                attended[head] = sum(p * value[head] for p, value in zip(odds, v, strict=True)) / sum(odds)
            x = norm(f"{layer}.attention.output", x + dense(f"{layer}.attention.output.dense", attended))
            inner = [z * (1 + math.erf(z / 2**0.5)) / 2 for z in dense(f"{layer}.intermediate.dense", x)]
            xs[i] = norm(f"{layer}.output", x + dense(f"{layer}.output.dense", np.array(inner)))
    return np.array(xs)


def write_settings(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({}, lambda xs: xs.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda xs: xs[0]),
        ({"pooling_mode": "cls"}, lambda xs: xs[0]),
        ({"pooling_mode_max_tokens": True}, lambda xs: xs.max(0)),
        ({"pooling_mode": ["lasttoken"]}, lambda xs: xs[-1]),
        ({"pooling_mode": "weightedmean"}, lambda xs: sum((i + 1) * x for i, x in enumerate(xs))),
    ],
)
def test_bert_from_a_folder_is_its_equations_and_is_cached(tmp_path, config, pool, monkeypatch, caplog):
    weights = write_bert(tmp_path, prefix="bert." * (len(config) > 1))
    write_settings(tmp_path, {"1_Pooling/config.json": config})
    texts, model = ["The parcel came", "", "broken " * 30, "it"], text_models.load_text_model(str(tmp_path))
    found = text_models.embed(model, texts)
    for text, own in zip(texts, found, strict=True):
        pooled = pool(bert_by_loops(weights, text))
        np.testing.assert_allclose(own, pooled / np.linalg.norm(pooled), atol=1e-5)
    assert "only the first 20 tokens" in caplog.text
    monkeypatch.delattr(text_models, "_forward")
    np.testing.assert_array_equal(text_models.embed(model, texts[::-1]), found[::-1])


@pytest.mark.parametrize(
    ("tokenizer", "sentence", "known"),
    [
        ({}, {}, [True, True]),
        ({"do_lower_case": False}, {}, [False, False]),
        ({"do_lower_case": False, "strip_accents": True}, {}, [False, True]),
        ({"do_lower_case": True, "strip_accents": False}, {}, [True, False]),
        ({"do_lower_case": False}, {"do_lower_case": True}, [True, False]),
    ],
)
@pytest.mark.parametrize("is_whole", [False, True])
def test_case_and_accents_follow_the_models_settings(tmp_path, is_whole, tokenizer, sentence, known):
    write_bert(tmp_path)
    if is_whole:
        text_models.load_text_model(str(tmp_path)).tokenizer.save(str(tmp_path / "tokenizer.json"))
    write_settings(tmp_path, {"tokenizer_config.json": tokenizer, "sentence_bert_config.json": sentence})
    text_models._read.cache_clear()
    encode = text_models.load_text_model(str(tmp_path)).tokenizer.encode
    assert [encode(word).tokens[1] == "parcel" for word in ("Parcel", "parcél")] == known


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "max"]}, "pooling_mode 'cls', 'max'"),
        ("1_Pooling/config.json", {"pooling_mode_attention": True}, "pooling_mode 'attention'"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense", "path": "2"}], "module 'Dense'"),
        (
            "config_sentence_transformers.json",
            {"prompts": {"q": "q: "}, "default_prompt_name": "q"},
            "prompt",
        ),
    ],
)
def test_a_model_that_needs_more_is_refused_unless_an_older_model_was_trained_with_it(
    tmp_path, name, content, message
):
    write_bert(tmp_path)
    write_settings(tmp_path, {name: content})
    with pytest.raises(InputError, match=message):
        text_models.load_text_model(str(tmp_path))
    assert text_models.load_text_model(str(tmp_path), is_older=True).module.pooling == "mean"


def test_a_plain_bert_that_is_downloaded_needs_no_network(tmp_path, monkeypatch):
    asked = []

    def offline(repository, name, **_):
        asked.append(name)
        raise OSError("no network")

    def cached(repository, name, **_):
        return str(tmp_path / name) if repository == "plain/bert" and (tmp_path / name).exists() else None

    write_bert(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)
    found = text_models.load_text_model("plain/bert").fingerprint
    assert found == text_models.load_text_model(str(tmp_path)).fingerprint and len(asked) == 1
    with pytest.raises(InputError, match="could not be downloaded"):
        text_models.load_text_model("other/bert")


def test_a_model_names_its_text_encoder_and_refuses_another(tmp_path):
    write_bert(tmp_path / "bert")
    text, y = sentences(60)
    model = MultiTaskClassifier("dmtl", "none", text_encoder=tmp_path / "bert", **SMALL).fit(text, y)
    model.save(tmp_path / "model")
    expected = model.predict_proba(text)
    (tmp_path / "bert").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="has no model.safetensors"):
        load(tmp_path / "model").predict(text)
    np.testing.assert_array_equal(
        load(tmp_path / "model", weights=tmp_path / "moved").predict_proba(text), expected
    )
    write_bert(tmp_path / "bert", seed=1)
    with pytest.raises(InputError, match="not those the model was trained with"):
        model.predict(text)
    write_bert(tmp_path / "other", model_type="mpnet")
    with pytest.raises(InputError, match="not shaped like BERT: its model_type is 'mpnet'"):
        preprocessed(text, y, text_encoder=tmp_path / "other")


def test_beside_other_columns_embeddings_are_condensed_alike_in_training_and_after(tmp_path):
    write_bert(tmp_path)
    text, y = sentences(200)
    frame = pd.DataFrame({"review": text, "stars": y})
    found = preprocessed(frame, y, text_encoder=tmp_path, scaling="none")
    later = found.encoder.transform(frame)
    assert correlation(column(found.encoder, later, "score 0"), y) > 0.2  # the weights are random
    np.testing.assert_allclose(later[:, 2:], found.problem.x[:, 2:], atol=1e-5)
    assert abs(later[:, 1].mean() - found.problem.x[:, 1].mean()) < 0.02


# The first six numbers that sentence-transformers 6.3 gives.
MINILM = {
    "The battery lasts for days.": [-0.0158, 0.05, 0.0037, 0.0305, 0.0007, -0.0044],
    "Crème brûlée wasn't good, 2/10!": [-0.0019, -0.0619, 0.0262, -0.0138, -0.0191, -0.0283],
}


@pytest.mark.slow
def test_minilm_agrees_with_the_reference_implementation(real_data):
    try:
        model = text_models.load_text_model("minilm")
    except InputError as error:
        unavailable(str(error))
    np.testing.assert_allclose(
        text_models.embed(model, list(MINILM))[:, :6], list(MINILM.values()), atol=1e-4
    )
