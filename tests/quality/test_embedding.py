import pickle
import socket
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from quality_corpora import dbdc3
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge

import dialstat
from dialstat.quality import QualityEstimator, compare_groups, evaluate, html_report
from dialstat.quality.encoding._onnx import open_encoder
from dialstat.quality.models.estimator._ridge import RidgeProblem

TEXT = ["user", "system"]
MINILM = "Xenova/all-MiniLM-L6-v2"
WORDS = ["[UNK]", "sorry", "thank", *map("".join, product("bg", *["acdefhijklmnopqrstuv"] * 2))]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype(np.float32)
TABLE[3:, 0] = np.repeat([-4, 4], 400)


def encode(texts):
    """Simulated: it knows which words mean the same."""
    places = {word: place for place, word in enumerate(WORDS)}
    return np.array([TABLE[[places.get(x, 0) for x in text.split()]].mean(0) for text in texts])


@pytest.fixture(scope="module")
def chats():
    """Hardly any word comes twice, so only its meaning tells the rating."""
    rng = np.random.default_rng(0)
    good = rng.integers(2, size=600)
    said = np.array(WORDS)[3 + 400 * good + rng.integers(400, size=600)]
    frame = pd.DataFrame({"dialogue": np.arange(600) // 4, "user": "hello", "system": said})
    return frame, pd.Series(1 + 4 * good)


@pytest.fixture(scope="module")
def model(chats):
    return QualityEstimator(text=TEXT, embedding=encode).fit(chats[0][:80], chats[1][:80])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """`encode` as an ONNX model."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    onnx, tokenizers = map(pytest.importorskip, ("onnx", "tokenizers"))
    pytest.importorskip("onnxruntime")
    make, kind = onnx.helper.make_tensor_value_info, onnx.TensorProto
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "words",
        [make("input_ids", kind.INT64, ["texts", "words"])],
        [make("states", kind.FLOAT, ["texts", "words", 8])],
        [onnx.numpy_helper.from_array(TABLE, "table")],
    )
    versions = {"ir_version": 8, "opset_imports": [onnx.helper.make_opsetid("", 13)]}
    onnx.save(onnx.helper.make_model(graph, **versions), tmp_path / "model.onnx")
    vocabulary = {word: place for place, word in enumerate(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.save(tmp_path / "tokenizer.json")
    return tmp_path


def test_twenty_dialogues_are_enough_with_it_and_not_without(chats, model):
    frame, y = chats
    plain = QualityEstimator(text=TEXT).fit(frame[:80], y[:80])
    assert plain.score(frame[80:], y[80:]) < 0.65 < 0.98 < model.score(frame[80:], y[80:])
    reasons = model.explain(frame[80:], top=1)
    assert set(zip(reasons["column"], reasons["feature"], strict=True)) == {("system", "(meaning)")}
    assert (np.sign(reasons["effect"]) == np.sign(y[80:] - 3)).all()


def test_it_learns_from_whole_dialogues(chats):
    frame, y = chats
    means = y.groupby(frame["dialogue"]).mean()
    model = QualityEstimator(text=TEXT, embedding=encode).fit(frame, dialogue_ratings=means[:50])
    found = model.rate_dialogues(frame).sort_index()
    assert found["held_out"].sum() == 50
    assert found["expected"][50:].corr(means[50:]) > 0.9


def test_a_stream_gives_the_tables_rows(chats, model):
    frame = chats[0][-4:].assign(user=["hello", "", None, "thank"])
    stream = pickle.loads(pickle.dumps(model.set_params(embedding=encode).stream()))
    live = [stream.update(exchange) for exchange in frame.to_dict("records")]
    np.testing.assert_allclose(live, model.predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize("n_rows", [12, 90])
def test_the_dense_ridge_is_scikit_learns(n_rows, monkeypatch):
    monkeypatch.setattr("dialstat.quality.models.estimator._ridge._PENALTIES", (1e6, 0.1))
    rng = np.random.default_rng(0)
    X, folds = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, 20)), np.arange(n_rows) % 3
    y, weights = X[:, :2] + rng.normal(0, 0.1, (n_rows, 2)), rng.uniform(0.5, 2, n_rows)
    coef, _, held_out = RidgeProblem(y, weights, folds, 3).fit_dense(X)
    for k in range(3):
        fit = Ridge(0.1).fit(X, y, own := weights * (folds != k))
        np.testing.assert_allclose(coef[k], fit.coef_.T, atol=1e-9)
        expected = fit.predict(X[folds == k]) - np.average(y, axis=0, weights=own)
        np.testing.assert_allclose(held_out[folds == k], expected, atol=1e-9)


@pytest.mark.parametrize("job", ["evaluate", "report", "compare"])
def test_each_text_is_encoded_once(chats, job):
    (frame, y), seen = chats, Counter()
    y = y.where(frame.index < 160)
    model = QualityEstimator(text=TEXT, embedding=lambda x: seen.update(x) or encode(x))
    if job == "evaluate":
        assert evaluate({"m": model}, frame, y, folds=2).scores.loc["m", "kappa"] > 0.9
    elif job == "report":
        assert "the gist of" in html_report(frame, y, estimator=model)
    else:
        found = compare_groups(frame, y, None, text=TEXT, embedding=model.embedding, rng=0)
        assert found.to_frame()["worth"].item() > 100  # of 40
    assert set(seen.values()) == {1}


def test_a_saved_model_asks_for_its_function_and_knows_it(chats, model, tmp_path):
    dialstat.save(model, tmp_path / "model")
    loaded, frame = dialstat.load(tmp_path / "model"), chats[0]
    with pytest.raises(ValueError, match=r"set_params\(embedding=function\)"):
        loaded.predict(frame)
    for other in lambda x: encode(x)[:, ::-1], lambda x: encode(x)[:, :4]:
        with pytest.raises(ValueError, match="not the encoder that the model was fitted with"):
            loaded.set_params(embedding=other).predict(frame)
    loaded.set_params(embedding=lambda texts: encode(texts).tolist())
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


def test_a_folder_is_named_and_checked_but_not_opened_by_loading(chats, model, folder):
    frame, y = chats
    texts = ["baa gcd what", "sorry", "gee gee \ud800", "a b"]
    np.testing.assert_allclose(
        open_encoder(str(folder), download=False)(texts), encode(texts), atol=1e-6
    )
    dialstat.save(
        QualityEstimator(text=TEXT, embedding=folder).fit(frame[:80], y[:80]), folder / "m"
    )
    loaded = dialstat.load(folder / "m")
    assert loaded.embedding == str(folder)
    np.testing.assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame), atol=1e-4)
    (folder / "model.onnx").write_bytes(b"no model")
    loaded = dialstat.load(folder / "m")
    with pytest.raises(ValueError, match="is damaged"):
        loaded.predict(frame)


def test_a_saved_model_downloads_nothing(chats, model, monkeypatch):
    pytest.importorskip("huggingface_hub")
    for name in "connect", "connect_ex":
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("it went online"))
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("fetched")
    )
    fields = model.to_dict()
    fields["options"]["embedding"] = fields["embedding"]["name"] = name = "someone/some-encoder"
    with pytest.raises(ValueError, match="'someone/some-encoder', which is not on this machine"):
        QualityEstimator.from_dict(fields).predict(chats[0])
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: asked.append(name))
    with pytest.raises(ValueError, match="the hub did not give it"):
        QualityEstimator.from_dict(fields).set_params(embedding=name).predict(chats[0])
    assert asked == [name]


@pytest.mark.parametrize(
    ("embedding", "message"),
    [
        (3, "must be an ONNX model's name"),
        (lambda texts: np.ones(len(texts)), "a row for each"),
        (lambda texts: np.full((len(texts), 2), np.nan), "NaN or infinity for"),
    ],
)
def test_a_bad_encoder_is_refused(chats, embedding, message):
    with pytest.raises((TypeError, ValueError), match=message):
        QualityEstimator(text=TEXT, embedding=embedding).fit(*chats)


def test_the_vectors_of_a_few_people_are_not_saved(chats, tmp_path):
    frame, y = chats
    model = QualityEstimator(text=TEXT, embedding=encode).fit(frame, y.where(frame.index < 12))
    with pytest.raises(ValueError, match="so few dialogues"):
        dialstat.save(model, tmp_path / "model")


def test_minilm_helps_on_dbdc3(data, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    try:
        open_encoder(MINILM, download=True)
    except (ImportError, ValueError) as error:
        pytest.skip(f"the encoder cannot be had: {error}")
    frame, votes, _ = dbdc3(data)
    ids = np.random.default_rng(0).permutation(frame["dialogue"].unique())
    train, test = (frame["dialogue"].isin(part) for part in (ids[:20], ids[20:170]))
    y, rho = votes.mean(axis=1), []
    for embedding in None, MINILM:
        model = QualityEstimator(text=TEXT, embedding=embedding).fit(frame[train], y[train])
        rho.append(spearmanr(model.expected_rating(frame[test]), y[test], nan_policy="omit")[0])
    assert rho[1] > rho[0] + 0.02
