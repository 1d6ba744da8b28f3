"""Dialogues of 50 rows, with 6 features and 5 states. bench/peers.py has other shapes and peers."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
from workloads import SequenceLoad

from calls import row
from dialstat import hmm

ROWS, FEW_ROWS = {"sizes": (500, 200_000)}, {"sizes": (500, 20_000)}
ONCE = {"sizes": (5,), "unit": "states"}
MODEL = SequenceLoad(1, 50, 6, 5)


@cache
def data(n):
    return MODEL.model().sample(n, 0)[0], np.full(n // 50, 50)


def hmmlearn(**options):
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(5, implementation="scaling", **options)
    peer.startprob_, peer.transmat_, _, means, covars = MODEL.parameters
    peer.means_, peer.covars_, peer.n_features = means[:, 0], covars[:, 0], 6
    return peer


def compiled(function, *arguments):
    """A call of JAX's, in float64 and already compiled."""
    from sequence_peers import jax

    function, arguments = jax.jit(function), jax.device_put(arguments)
    function(*arguments)
    return lambda: jax.block_until_ready(function(*arguments))


def as_hmmlearn(*methods):
    @row(*(f"hmm.HMM.{name}" for name in methods), **ROWS)
    def calls(n):
        def each(model):
            return lambda: [getattr(model, name)(*data(n)) for name in methods]

        data(n)
        return each(MODEL.model()), {"hmmlearn": each(hmmlearn())}

    return calls


score, criteria = as_hmmlearn("score"), as_hmmlearn("aic", "bic")
paths, beliefs = as_hmmlearn("predict", "decode"), as_hmmlearn("predict_proba", "score_samples")


@row("hmm.HMM.fit", note="the default search", **FEW_ROWS)
def fit(n):
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(5, implementation="scaling", n_iter=100, random_state=0)
    return partial(hmm.HMM(5, random_state=0).fit, *data(n)), {
        "hmmlearn, one start": partial(peer.fit, *data(n))
    }


@row("hmm.HMM.score", note="a table of numbers, counts and words", baseline=True, **ROWS)
def mixed_score(n):
    def table(n):
        X = data(n)[0]
        words = np.array(["ask", "confirm", "inform"])[np.digitize(X[:, 5], [-0.5, 0.5])]
        return pd.DataFrame(X[:, :4]).assign(
            retries=(X[:, 4] ** 2).astype(int), act=words, call=np.arange(n) // 50
        )

    model, peer = hmm.HMM(5, sequence="call", random_state=0).fit(table(500)), hmmlearn()
    return partial(model.score, table(n)), {"hmmlearn, numbers": partial(peer.score, *data(n))}


@row("hmm.select_n_components", note="2 to 4 states", sizes=(500, 10_000))
def select(n):
    from hmmlearn.hmm import GaussianHMM

    def by_hand():
        options = {"implementation": "scaling", "n_iter": 100, "random_state": 0}
        return min(GaussianHMM(k, **options).fit(*data(n)).bic(*data(n)) for k in (2, 3, 4))

    model = hmm.HMM(random_state=0)
    return partial(hmm.select_n_components, model, *data(n), candidates=[2, 3, 4]), {
        "hmmlearn, one start": by_hand
    }


@row("hmm.HMM.sample", sizes=(500, 50_000))
def sample(n):
    from sequence_peers import dynamax_model, jax

    peer, parameters, _ = dynamax_model(MODEL)
    draw = compiled(lambda given, key: peer.sample(given, key, n), parameters, jax.random.key(0))
    return partial(MODEL.model().sample, n, 0), {"dynamax": draw}


@row("hmm.HMM.sample_paths", note="10 paths", sizes=(500, 100_000))
def sample_paths(n):
    from sequence_peers import dynamax, dynamax_model, jax

    peer, parameters, _ = dynamax_model(MODEL)
    (X, lengths), model = data(n), MODEL.model()

    def draw(x, keys):
        arguments = peer._inference_args(parameters, x, None)
        return jax.vmap(lambda key: dynamax.hmm_posterior_sample(key, *arguments)[1])(keys)

    keys = jax.random.split(jax.random.key(0), (len(lengths), 10))
    return partial(model.sample_paths, X, 10, lengths, 0), {
        "dynamax": compiled(jax.vmap(draw), X.reshape(-1, 50, 6), keys)
    }


@row("hmm.HMM.forecast", "hmm.Forecast.to_frame", note="5 steps", baseline=True, **ROWS)
def forecast(n):
    (X, lengths), model, peer = data(n), MODEL.model(), hmmlearn()

    def by_hand():
        last = peer.predict_proba(X, lengths)[lengths.cumsum() - 1]
        powers = [np.linalg.matrix_power(peer.transmat_, step) for step in range(1, 6)]
        return pd.DataFrame(np.vstack(last @ powers @ peer.means_))

    return lambda: model.forecast(X, 5, lengths).to_frame(), {"hmmlearn and NumPy": by_hand}


@row("hmm.HMM.stream", "hmm.Stream.update", sizes=(50, 5_000))
def stream(n):
    from sequence_peers import dynamax_model, jax

    (peer, parameters, _), X, model = dynamax_model(MODEL), data(n)[0], MODEL.model()

    @jax.jit
    def update(predicted, x):
        _, steps, densities = peer._inference_args(parameters, x[None], None)
        belief = jax.nn.softmax(jax.numpy.log(predicted) + densities[0])
        return belief, belief @ steps

    def theirs(rows):
        predicted = parameters.initial.probs
        for x in rows:
            belief, predicted = update(predicted, x)
            np.asarray(belief)

    theirs(X[:2])
    return lambda: list(map(model.stream().update, X)), {"dynamax": partial(theirs, X)}


@row("hmm.HMM.get_stationary_distribution", **ONCE)
def stationary(_):
    return MODEL.model().get_stationary_distribution, {
        "hmmlearn": hmmlearn().get_stationary_distribution
    }


@row("hmm.HMM.state_means", "hmm.Selection.to_frame", baseline=True, **ONCE)
def summaries(_):
    found = hmm.select_n_components(hmm.HMM(random_state=0), *data(500), candidates=[5])
    return lambda: (found.model.state_means(), found.to_frame()), {
        "two DataFrames": lambda: [pd.DataFrame(found.model.means_[:, 0]) for _ in range(2)]
    }


@row("hmm.from_hmmlearn", "hmm.GMMHMM.from_parameters", baseline=True, **ONCE)
def convert(_):
    peer = hmmlearn()
    return partial(hmm.from_hmmlearn, peer), {"pickling": lambda: pickle.loads(pickle.dumps(peer))}


@row("hmm.HMM.to_dict", "hmm.HMM.from_dict", baseline=True, **ONCE)
def fields(_):
    model = MODEL.model()
    return lambda: hmm.GMMHMM.from_dict(model.to_dict()), {
        "pickling": lambda: pickle.loads(pickle.dumps(model))
    }


def labelled(n):
    """Three labels, which follow the mean of the first feature over five rows."""
    X, lengths = data(n)
    return X, np.digitize(np.convolve(X[:, 0], np.ones(5) / 5, "same"), [-0.5, 0.5]), lengths


@cache
def conditioned():
    return hmm.ConditionedHMM(5, 1, "diag", objective="joint", random_state=0).fit(*labelled(2000))


def over_pairs(model):
    """hmmlearn's model whose states are the (label, state) pairs."""
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(15, implementation="scaling")
    peer.startprob_ = (model.label_startprob_[:, None] * model.startprob_).ravel()
    steps = np.einsum("ab,bij->aibj", model.label_transmat_, model.transmat_)
    peer.transmat_, peer.n_features = steps.reshape(15, 15), 6
    peer.means_, peer.covars_ = (np.tile(x[:, 0], (3, 1)) for x in (model.means_, model.covars_))
    return peer


def by_label(n):
    """hmmlearn's models of the sequences that keep one label."""
    peers = [hmmlearn() for _ in range(3)]
    return lambda: [[peer.score(x) for x in data(n)[0].reshape(-1, 50, 6)] for peer in peers]


@row("hmm.ConditionedHMM.fit", baseline=True, **FEW_ROWS)
def conditioned_fit(n):
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(15, implementation="scaling", n_iter=20, random_state=0)
    return partial(hmm.ConditionedHMM(5, random_state=0).fit, *labelled(n)), {
        "hmmlearn, 20 steps on the pairs": partial(peer.fit, *data(n))
    }


@row("hmm.ConditionedHMM.paper", baseline=True, **ONCE)
def paper(_):
    return hmm.ConditionedHMM.paper, {"the constructor": hmm.ConditionedHMM}


@row(*(f"hmm.ConditionedHMM.{name}" for name in ["predict", "predict_proba", "score"]), **ROWS)
def conditioned_labels(n):
    (X, y, lengths), model, peer = labelled(n), conditioned(), over_pairs(conditioned())

    def ours():
        return (
            model.predict(X, lengths),
            model.predict_proba(X, lengths),
            model.score(X, y, lengths=lengths),
        )

    return ours, {
        "hmmlearn on the pairs": lambda: [peer.predict_proba(X, lengths) for _ in range(3)]
    }


@row("hmm.ConditionedHMM.log_likelihood", **ROWS)
def conditioned_score(n):
    (X, lengths), model = data(n), conditioned()
    return partial(model.log_likelihood, X, lengths=lengths), {
        "hmmlearn on the pairs": partial(over_pairs(model).score, X, lengths)
    }


@row("hmm.ConditionedHMM.sequence_proba", "hmm.ConditionedHMM.classify_sequences", **FEW_ROWS)
def classify(n):
    model, peer = conditioned(), by_label(n)
    return lambda: (model.sequence_proba(*data(n)), model.classify_sequences(*data(n))), {
        "hmmlearn, a model a label": lambda: (peer(), peer())
    }


@row("hmm.ConditionedHMM.sample", sizes=(500, 10_000))
def conditioned_sample(n):
    return partial(conditioned().sample, n, 0), {
        "hmmlearn on the pairs": partial(over_pairs(conditioned()).sample, n, 0)
    }
