"""The hidden Markov model whose start and transitions depend on each step's label."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from dialstat import kernels
from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice, count, generator, limit_cells, real, sequence_lengths
from dialstat._core.classifier import ChainClassifierMixin
from dialstat._core.labels import count_label_chain, encode_labels, label_shares
from dialstat._core.partitions import split
from dialstat._core.tables import aligned, is_dask
from dialstat.hmm._sampling import sample_path
from dialstat.hmm.chains._labelled import LabelledChain
from dialstat.hmm.data._dask import observations
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import Settings
from dialstat.hmm.estimators._base import EVERYTHING, MAX_STATES, BaseHMM
from dialstat.hmm.estimators._decoder import Decoder
from dialstat.hmm.estimators._summary import SummarisingLabels
from dialstat.hmm.estimators._training import Trainable
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.kernels import Chain, Emissions, distributions

# By default, free states need many sequences, or they learn to tell those apart; and few labels,
# as their cost grows as the cube.
LEAST_SEQUENCES, MOST_LABELS = 20, 16
# Calibrated probabilities need more help to name a rare label than overconfident ones do.
BALANCE = {"conditional": 2 / 3, "joint": 0.5}
DECODERS: dict[str, Any] = {
    "filter": kernels.filter_labels,
    "smooth": kernels.smooth_labels,
    "viterbi": kernels.decode_labels,
}
PAIR_DECODERS: dict[str, Any] = {
    "filter": kernels.forward,
    "smooth": kernels.forward_backward,
    "viterbi": kernels.viterbi,
}


class ConditionedHMM(ChainClassifierMixin, SummarisingLabels, Trainable):
    """Label every row of a sequence with a conditioned HMM (Glodek et al.).

    The labels share the hidden states and their emissions. Each label has its own start and
    transition probabilities, and the labels follow a Markov chain of their own. NaN in X is
    marginalised out, and rows whose label is missing are summed over.

    Parameters
    ----------
    n_components : int, "labels" or None
        The number of hidden states, K. "labels" gives the plain HMM, in which each label is one
        state. By default there are two a label, or with under 20 sequences or over 16 labels one.
    n_mix : int
        Gaussians in each state's mixture.
    covariance_type : "auto", or one of `HMM`'s
        "auto" is "shared", or with a warm start the type that was fitted.
    emissions : str or {column: str}
        As in `HMM`, but "gaussian" by default.
    objective : {"conditional", "joint"}
        Baum-Welch fits the rows and labels jointly. "conditional" then trains the decoder for the
        labels' likelihood given the rows so far, which calibrates its probabilities. With "joint"
        they follow from the attributes by Bayes' rule.
    init : "labels", "both", or one of `HMM`'s
        "labels" seeds each state from the rows of one label, or with fewer states than labels
        clusters all rows. "both" keeps the likelier of that and "kmeans". "auto" is a short
        form of `HMM`'s search, with "labels" among its starts. But for the default's two states a
        label it is one step from "labels", which classifies better.
    transition_prior : float
        Pseudo-counts in each row, which draw it toward a matrix that the labels share.
    covariance_prior, discrete_prior, min_covar, dof, min_sequences, params : optional
        As in `HMM`.
    label_chain : {"counted", "uniform"}
        Whether the labels' own chain is learned.
    decoder : {"filter", "smooth", "viterbi"}
        "filter" uses no later rows. The others use the whole sequence.
    balance : float from 0 to 1, optional
        `predict` divides each probability by its label's share to this power. Viterbi does not.
        By default 2/3, or 1/2 for a model fitted with `objective="joint"`.
    n_iter, tol, n_init, warm_start, sequence, order, random_state, n_threads : optional
        As in `HMM`.

    Attributes
    ----------
    classes_, class_prior_ : (L,) arrays
        The labels, and their shares in training.
    covariance_type_ : str
        The type that was fitted.
    startprob_, transmat_ : (L, K) and (L, K, K) arrays
        The states' chain under each label.
    label_startprob_, label_transmat_ : (L,) and (L, L) arrays
        The labels' chain.
    history_, converged_ : list of float, and bool
        As in `HMM`, whose names the emissions' parameters also have.

    Examples
    --------
    >>> y = np.tile(np.repeat(["calm", "cross"], 10), 5)
    >>> X = 6.0 * (y == "cross")[:, None] + np.random.default_rng(0).normal(size=(100, 2))
    >>> model = ConditionedHMM(2, random_state=0).fit(X, y, lengths=[20] * 5)
    >>> model.predict([[0, 0], [6, 6]], lengths=[2]).tolist()
    ['calm', 'cross']
    """

    _CHAIN = (*BaseHMM._CHAIN, "label_startprob_", "label_transmat_")
    _SAVED = (*BaseHMM._SAVED, "classes_", "class_prior_", "covariance_type_", "shared_transmat_")
    classes_: NDArray[Any]
    label_startprob_: Floats
    label_transmat_: Floats

    def __init__(
        self,
        n_components: int | str | None = None,
        n_mix: int = 1,
        covariance_type: str = "auto",
        *,
        emissions: str | Mapping[Any, str] = "gaussian",
        objective: str = "conditional",
        init: str = "auto",
        transition_prior: float = 5.0,
        covariance_prior: float = 10.0,
        discrete_prior: float = 1.0,
        min_covar: float = 1e-6,
        dof: float = 4.0,
        min_sequences: int = 5,
        params: str = EVERYTHING,
        label_chain: str = "counted",
        decoder: str = "filter",
        balance: float | None = None,
        n_iter: int = 100,
        tol: float | None = 1.0,
        n_init: int = 1,
        warm_start: bool = False,
        sequence: Hashable | None = None,
        order: Hashable | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.emissions = emissions
        self.objective = objective
        self.init = init
        self.transition_prior = transition_prior
        self.covariance_prior = covariance_prior
        self.discrete_prior = discrete_prior
        self.min_covar = min_covar
        self.dof = dof
        self.min_sequences = min_sequences
        self.params = params
        self.label_chain = label_chain
        self.decoder = decoder
        self.balance = balance
        self.n_iter = n_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.sequence = sequence
        self.order = order
        self.random_state = random_state
        self.n_threads = n_threads

    @classmethod
    def paper(cls, n_components: int = 9, **options: Any) -> Self:
        """Make a model with the settings of Ultes et al.

        Those are a k-means start, full covariances, no priors, and Viterbi decoding.

        Parameters
        ----------
        n_components : int
            The number of hidden states.
        **options
            Further arguments of `ConditionedHMM`, which overrule those settings.

        Returns
        -------
        ConditionedHMM
            Not yet fitted.
        """
        settings: dict[str, Any] = {
            "covariance_type": "full",
            "objective": "joint",
            "init": "kmeans",
            "transition_prior": 0.0,
            "covariance_prior": 0.0,
            "discrete_prior": 0.0,
            "decoder": "viterbi",
            "balance": 0.0,
        }
        return cls(n_components, **settings | options)

    def fit(
        self, X: Any, y: Any, lengths: ArrayLike | None = None, *, sequence_weight: Any = None
    ) -> Self:
        """Fit to labelled rows.

        Parameters
        ----------
        X : table or (T, D) array
            A row a step. A table may be a Dask DataFrame, here and in scoring and predicting.
        y : array_like
            Each row's label; NaN or None where it has none.
        lengths, sequence_weight : array_like, optional
            As in `HMM.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        return self._all_or_nothing(self._fit, X, y, lengths, sequence_weight)

    def _fit(self, X: Any, y: Any, lengths: ArrayLike | None, weights: Any) -> None:
        self._decoder()
        choice("objective", self.objective, "conditional", "joint")
        known, y = self.classes_ if self._resumes else None, aligned(y, X, "y")
        if is_dask(X):
            table = self._training_partitions(X, lengths)
            codes, self.classes_ = encode_labels(y, sum(table.sizes), known)
            data = observations(self, table, codes, weights)
        else:
            rows = self._training_rows(X, lengths)
            codes, self.classes_ = encode_labels(y, len(rows.X), known)
            data = self._observations(rows, codes, weights)
        if not self._resumes or self.covariance_type != "auto":
            kind = self.covariance_type
            self.covariance_type_ = "shared" if kind == "auto" else kind
        self._fit_rows(data)

    def _fit_rows(self, data: Observations) -> None:
        assert data.labels is not None
        if data.labels.max() < 0:
            raise ValueError("y has no label in any sequence whose weight is above 0")
        n_labels = len(self.classes_)
        weights = None if data.weights is None else np.repeat(data.weights, data.lengths)
        shares = distributions(label_shares(data.labels, n_labels, weights))
        label_chain = count_label_chain(data.labels, data.lengths, n_labels, weights)
        uniform = choice("label_chain", self.label_chain, "counted", "uniform") == "uniform"
        if uniform:
            label_chain = distributions(np.ones(n_labels)), distributions(np.ones((n_labels,) * 2))
        hidden = label_chain if data.labels.min() < 0 else ()
        n_states, plain = self._size(n_labels, len(data.lengths))
        prior = real("transition_prior", self.transition_prior)
        learned = None if uniform or not hidden else shares
        structure = LabelledChain(n_states, shares, prior, hidden, learned, plain)

        def resumed(emissions: Emissions) -> Run:
            shared = getattr(self, "shared_transmat_", self.transmat_)
            chain = Chain(self.startprob_, self.transmat_, *hidden)
            return Run(chain, emissions, structure.prior(shared))

        init, n_iter, tol = self.init, self.n_iter, self.tol
        if (self.n_components, init) == (None, "auto") and not (plain or self._resumes):
            # More steps can draw the states from the labels to what varies most.
            init, n_iter, tol = "labels", min(count("n_iter", n_iter, 0), 1), None
        run, data = self._train(data, structure, resumed, init, n_iter, tol)
        if "s" in self.params:
            self.startprob_ = _smoothed_starts(run)
        self.class_prior_, self.transmat_ = shares, run.chain.transitions
        if prior and run.prior.transitions is not None:
            self.shared_transmat_ = run.prior.transitions / prior
        if run.chain.label_start is not None and run.chain.label_transitions is not None:
            label_chain = run.chain.label_start, run.chain.label_transitions
        self.label_startprob_, self.label_transmat_ = label_chain
        self._decoder_ = None
        if self.objective == "conditional":
            sizes = self._fitted_columns().family(self._settings()).sizes
            rng = generator(self.random_state, "random_state")
            self._decoder_ = Decoder.fit(self._chain(), run, data, sizes, rng)

    def _size(self, n_labels: int, n_sequences: int) -> tuple[int, bool]:
        """The number of states, and whether they are the labels."""
        wanted = self.n_components
        if wanted is None and self._resumes:
            wanted = np.shape(self.transmat_)[-1]
        elif wanted is None:
            free = n_sequences >= LEAST_SEQUENCES and n_labels <= MOST_LABELS
            wanted = 2 * n_labels if free else "labels"
        n_states = n_labels if wanted == "labels" else count("n_components", wanted, 1, MAX_STATES)
        limit_cells("the transitions", 16 * n_labels * n_states**2)
        return n_states, wanted == "labels"

    def _balance(self) -> float:
        if self.balance is None:
            return BALANCE["joint" if self._trained() is None else "conditional"]
        return super()._balance()

    def _decode(self, decoder: str, X: Any, lengths: ArrayLike | None) -> NDArray[Any]:
        if (trained := self._trained()) is None:
            found, read = self._run(DECODERS[decoder], X, lengths)
            return read.sequences.scatter(found.labels)
        rows, sequences, *_ = self._rows(X, lengths)
        evidence = trained.evidence(self._model().emissions, rows, self.n_threads)
        pairs = PAIR_DECODERS[decoder](
            trained.chain, evidence, lengths=sequences.lengths, n_threads=self.n_threads
        ).states
        found = trained.labels[pairs] if decoder == "viterbi" else pairs @ trained.owners
        return sequences.scatter(found)

    def log_likelihood(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """Score the sequences.

        Parameters
        ----------
        X : table or (T, D) array
            As in `fit`.
        y : array_like, optional
            The rows' labels, some of which may be missing.
        lengths : sequence of int, optional
            As in `fit`.

        Returns
        -------
        float
            The logarithm of p(X given y), or without y, of p(X).
        """
        if is_dask(X):
            table = self._partitions(X, lengths)
            if y is not None:
                codes = encode_labels(aligned(y, X, "y"), sum(table.sizes), self.classes_)[0]
                y = pd.Categorical.from_codes(codes, self.classes_)
            return sum(table.results(self.log_likelihood, split(y, table.sizes)))
        if y is None:
            return self._log_likelihood(X, lengths)
        (chain, emissions, *_), (rows, sequences, unseen, _) = self._model(), self._rows(X, lengths)
        labels = sequences.gather(encode_labels(aligned(y, X, "y"), len(rows), self.classes_)[0])
        options = Observations(rows, sequences.lengths, labels, self.n_threads).options()
        if labels.min() >= 0:
            given = Chain(chain.start, chain.transitions)
            scores = kernels.log_likelihood(given, rows, mixtures=emissions, **options)
            return float(scores.sum()) + unseen
        joint = kernels.log_likelihood(chain, rows, mixtures=emissions, **options)
        alone = kernels.log_likelihood(chain, np.zeros((len(rows), chain.n_states)), **options)
        return float(joint.sum() - alone.sum()) + unseen

    def sequence_proba(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """Find the labels' probabilities, if each sequence keeps one label throughout.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        (sequences, L) array
            In order of first appearance.
        """
        if is_dask(X):
            return np.vstack(self._partitions(X, lengths).results(self.sequence_proba))
        (chain, emissions, *_), (rows, sequences, *_) = self._model(), self._rows(X, lengths)
        options = Observations(rows, sequences.lengths, None, self.n_threads).options()
        scores = np.column_stack([
            kernels.log_likelihood(Chain(start, steps), rows, mixtures=emissions, **options)
            for start, steps in zip(chain.start, chain.transitions, strict=True)
        ])  # fmt: skip
        if (impossible := np.isneginf(scores).all(axis=1)).any():
            raise ValueError(f"sequence {impossible.argmax()} is impossible under every label")
        return softmax(scores + np.log(distributions(self.label_startprob_)), axis=1)

    def classify_sequences(self, X: Any, lengths: ArrayLike | None = None) -> NDArray[Any]:
        """Find the likeliest label of each whole sequence.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        (sequences,) array
            In order of first appearance.
        """
        best = self.sequence_proba(X, lengths).argmax(axis=1)
        return self.classes_[best]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Any, NDArray[Any], Indices]:
        """Draw labelled sequences.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        random_state : int or Generator, optional
            By default the model's own.
        lengths : sequence of int, optional
            Of the sequences, adding up to `n_samples`. By default there is one.

        Returns
        -------
        rows : DataFrame or array
            As from `HMM.sample`.
        labels, states : (n_samples,) arrays
            Of each row.
        """
        model, rng = self._sampler(n_samples, random_state)
        sizes = sequence_lengths(lengths, n_samples)
        over_labels = Chain(self.label_startprob_, self.label_transmat_)
        labels = sample_path(over_labels.start, over_labels.transitions, None, sizes, rng)
        states = sample_path(model.chain.start, model.chain.transitions, labels, sizes, rng)
        return self._sampled_rows(model, states, rng), self.classes_[labels], states

    def _settings(self) -> Settings:
        settings = super()._settings()
        # The floor keeps a search from taking flags for states, but blunts a rare flag's evidence.
        searches = self.init == "auto" and self.n_components not in (None, "labels")
        settings.grids = searches and self.objective == "joint"
        if self.covariance_type == "auto":
            settings.covariance_type = getattr(self, "covariance_type_", "diag")
        return settings


def _smoothed_starts(run: Run) -> Floats:
    """Labels that seldom or never open a sequence start as they go on."""
    if run.counts is None:
        return run.chain.start
    occupancy = distributions(run.counts.starts + run.counts.transitions.sum(axis=1))
    return distributions(run.counts.starts + occupancy, run.chain.start)
