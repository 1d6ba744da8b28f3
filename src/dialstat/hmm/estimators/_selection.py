"""Choose the number of hidden states."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from dialstat import kernels
from dialstat._core.checks import choice, count
from dialstat.hmm.data._observations import given
from dialstat.hmm.estimators._hmm import HMM


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome of `select_n_components`.

    Attributes
    ----------
    model : HMM
        The chosen one, fitted to all the rows.
    criterion : str
        What chose it.
    scores : DataFrame
        A row for each candidate.
    """

    model: HMM
    criterion: str
    scores: pd.DataFrame

    @property
    def n_components(self) -> int:
        """The chosen number of states."""
        return self.model.n_components

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the candidates.

        Returns
        -------
        DataFrame
            A copy of `scores`.
        """
        return self.scores.copy()

    def __repr__(self) -> str:
        return f"{self.n_components} states, by {self.criterion}\n{self.scores.round(1)}"

    def _repr_html_(self) -> str:
        return f"<p>{self.n_components} states, by {self.criterion}</p>{self.scores.to_html()}"


def select_n_components(
    model: HMM,
    X: Any,
    lengths: ArrayLike | None = None,
    *,
    candidates: Iterable[int] = range(1, 9),
    criterion: str = "bic",
    folds: int = 4,
) -> Selection:
    """Fit a model with each number of states, and keep the best.

    Parameters
    ----------
    model : HMM or GMMHMM
        Gives every setting but `n_components`. It is left as it is.
    X, lengths : table or array, and sequence of int
        As in `fit`.
    candidates : iterable of int
        The numbers of states to try.
    criterion : {"bic", "aic", "held_out"}
        "held_out" takes the fewest states whose cross-validated log-likelihood is within one
        standard error of the best.
    folds : int
        Of whole sequences, where those are many; a long one is cut into stretches.

    Returns
    -------
    Selection
        The chosen model, and each candidate's scores.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.repeat([2, 20, 2, 20], 50))[:, None]
    >>> select_n_components(HMM(random_state=0), counts, candidates=[1, 2, 3]).n_components
    2
    """
    if not isinstance(model, HMM):
        raise TypeError(f"model must be an HMM or a GMMHMM, got {type(model).__name__}")
    choice("criterion", criterion, "bic", "aic", "held_out")
    if not (sizes := sorted({count("candidates", k) for k in candidates})):
        raise ValueError("candidates is empty")
    fitted = {k: clone(model).set_params(n_components=k).fit(X, lengths) for k in sizes}
    scores = pd.DataFrame(
        [[m.score(X, lengths), m.aic(X, lengths), m.bic(X, lengths)] for m in fitted.values()],
        pd.Index(sizes, name="n_components"),
        ["log_likelihood", "aic", "bic"],
    )
    if criterion != "held_out":
        return Selection(fitted[scores[criterion].idxmin()], criterion, scores)
    folds = count("folds", folds, 2)
    found = np.array([_held_out(each, X, lengths, folds) for each in fitted.values()])
    behind = found[found.sum(axis=1).argmax()] - found
    errors = behind.std(axis=1, ddof=1) * np.sqrt(found.shape[1])
    scores = scores.assign(held_out=found.sum(axis=1), standard_error=errors)
    return Selection(fitted[sizes[(behind.sum(axis=1) <= errors).argmax()]], criterion, scores)


def _held_out(fitted: HMM, X: Any, lengths: ArrayLike | None, folds: int) -> list[float]:
    """Each piece's log-likelihood under a fit to the other folds, which shares only the columns."""
    data = fitted._observations(fitted._rows(X, lengths), None, None)
    if len(data.X) < 4 * folds:
        raise ValueError(f"X has too few rows for folds={folds}")
    pieces, scores = data.pieces(len(data.X) // (4 * folds)), []
    for fold in range(folds):
        model, held = clone(fitted), pieces % folds == fold
        model._set_columns(fitted._fitted_columns())
        if (covariates := fitted._covariates()) is not None:
            model._covariates_ = covariates
        model._fit_rows(data.take(np.flatnonzero(~held)))
        (chain, emissions, *_), test = model._model(), data.take(np.flatnonzero(held))
        chain = given(chain, test.covariates)
        scores += list(kernels.log_likelihood(chain, test.X, mixtures=emissions, **test.options()))
    return scores
