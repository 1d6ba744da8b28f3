"""What the two estimators share: reading rows, restarts, and the mixtures' attributes."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from dialstat.hmm._covariances import Kind, kind_named, variance_units
from dialstat.hmm._em import Data, Fit, baum_welch
from dialstat.hmm._sequences import Sequences
from dialstat.kernels import Chain, Mixtures
from dialstat.kernels._checks import Floats, count, generator, limit_cells, numbers, real

MAX_STATES = 10_000
# Kept apart from the estimators, so that predicting changes nothing in them.
_PREPARED: WeakKeyDictionary[Any, tuple[Any, tuple[Chain, Mixtures]]] = WeakKeyDictionary()


class MixtureHMM(BaseEstimator):
    _PARAMETERS: ClassVar[tuple[str, ...]] = (
        "startprob_",
        "transmat_",
        "weights_",
        "means_",
        "covars_",
    )
    n_mix: int
    covariance_type: str
    min_covar: float
    n_iter: int
    tol: float | None
    n_init: int
    warm_start: bool
    sequence: Hashable | None
    random_state: Any
    n_threads: int | None
    weights_: Floats
    means_: Floats
    covars_: Floats

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _resumes(self) -> bool:
        return self.warm_start and hasattr(self, "means_")

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails, or is interrupted, leaves the model as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _rows(
        self, X: Any, lengths: ArrayLike | None, *, fitting: bool = False
    ) -> tuple[Floats, Sequences]:
        """The features, one sequence after another, and the boundaries."""
        bounded = lengths is not None or self.sequence is not None
        if not fitting and not bounded and getattr(self, "needs_lengths_", False):
            raise ValueError(
                "lengths is missing: this model was fitted on separate sequences, and does not "
                "assume that X is a single one. If it is, pass lengths=[len(X)]"
            )
        table, features = X, self._features(X, reset=fitting and not self._resumes)
        sequences = Sequences.of(
            table if isinstance(table, pd.DataFrame) else features, self.sequence, lengths
        )
        if fitting:
            self.needs_lengths_ = bounded
        return sequences.gather(features), sequences

    def _features(self, X: Any, *, reset: bool) -> Floats:
        if isinstance(X, pd.DataFrame):
            if self.sequence is not None and self.sequence in X.columns:
                X = X.drop(columns=self.sequence)
            if text := [name for name, kind in X.dtypes.items() if kind.kind in "OSUMm"]:
                try:
                    X = X.astype(dict.fromkeys(text, np.float64))
                except (TypeError, ValueError):
                    raise ValueError(
                        f"X must hold numbers, but the columns {text} do not all. If one marks "
                        "the sequences, name it with sequence="
                    ) from None
        elif not hasattr(self, "feature_names_in_") and isinstance(X, np.ndarray):
            # scikit-learn's checks take longer than scoring a small input.
            known = not reset and getattr(self, "n_features_in_", None)
            if X.ndim == 2 and X.dtype.kind in "fiub" and len(X) and X.shape[1] == known:
                return numbers("X", X)
        if np.ma.is_masked(X):
            X = numbers("X", X)
        return validate_data(
            self, X, reset=reset, dtype=np.float64, order="C", ensure_all_finite=False
        )

    def _chain(self) -> Chain:
        raise NotImplementedError

    def _model(self) -> tuple[Chain, Mixtures]:
        """The parameters as the kernels take them, made anew only if the user changed any."""
        if not hasattr(self, "means_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        arrays = [np.asarray(getattr(self, name)) for name in self._PARAMETERS]
        key = self.covariance_type, [(a.shape, a.dtype, a.tobytes()) for a in arrays]
        known = _PREPARED.get(self)
        if known is None or known[0] != key:
            known = _PREPARED[self] = key, (deepcopy(self._chain()), self._mixtures())
        return known[1]

    def _mixtures(self) -> Mixtures:
        means = numbers("means_", self.means_, 3)
        covariances = kind_named(self.covariance_type).expand(self.covars_, means.shape)
        return Mixtures(self.weights_, means, covariances)

    def _train(
        self,
        data: Data,
        n_states: int,
        start: Callable[[Kind, Floats, np.random.Generator], Fit],
    ) -> Fit:
        """Run Baum-Welch from each start, keep the best, and set the shared attributes."""
        kind, n_iter = kind_named(self.covariance_type), count("n_iter", self.n_iter, 0)
        tol = None if self.tol is None else real("tol", self.tol)
        n_init, n_features = count("n_init", self.n_init), data.X.shape[1]
        shape = (n_states, count("n_mix", self.n_mix, 1, MAX_STATES), n_features)
        limit_cells("the covariances", 16 * n_states * shape[1] * n_features ** (1 + kind.full))
        floor = real("min_covar", self.min_covar, 1e-12, 1e6) * variance_units(data.X)
        if self._resumes and np.shape(self.means_) != shape:
            raise ValueError(
                f"warm_start needs means_ of shape {shape}, but it has {np.shape(self.means_)}"
            )
        rng = generator(0 if self._resumes else self.random_state, "random_state")
        best = None
        for _ in range(1 if self._resumes else n_init):
            fit = baum_welch(start(kind, floor, rng), data, kind, floor, n_iter, tol)
            # A gain of mere rounding must not choose between two orders of the same states.
            if best is None or (n_iter and fit.history[-1] > best.history[-1] + 1e-6):
                best = fit
        assert best is not None
        if tol is not None and not best.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in n_iter={n_iter} steps: "
                "raise n_iter or tol",
                ConvergenceWarning,
                stacklevel=4,
            )
        self.weights_, self.means_ = best.mixtures.weights, best.mixtures.means
        self.covars_ = kind.compact(best.mixtures.covariances)
        self.history_, self.n_iter_ = best.history, len(best.history)
        self.converged_ = best.converged
        return best

    def _resumed_mixtures(self, kind: Kind, floor: Floats) -> Mixtures:
        """The present mixtures, raised to the floor so that the first step cannot lose."""
        means = numbers("means_", self.means_, 3)
        covariances = kind.expand(self.covars_, means.shape)
        return Mixtures(
            self.weights_, means, kind.estimate(covariances, np.ones(means.shape[:2]), floor)
        )
