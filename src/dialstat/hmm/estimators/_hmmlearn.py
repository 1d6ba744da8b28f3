"""Fitted models of hmmlearn as ours."""

from copy import copy
from typing import Any

import numpy as np

from dialstat.hmm.data._columns import Columns
from dialstat.hmm.estimators._gmmhmm import GMMHMM
from dialstat.hmm.estimators._hmm import HMM

KINDS = ("GaussianHMM", "GMMHMM", "CategoricalHMM", "PoissonHMM")


def from_hmmlearn(model: Any, **options: Any) -> HMM:
    """Convert a fitted hmmlearn model to one that scores and decodes as it does.

    Parameters
    ----------
    model : GaussianHMM, GMMHMM, CategoricalHMM or PoissonHMM
        With any type of covariance. Its `params` and `algorithm` carry over; its priors do not.
    **options
        Further arguments of `HMM`.

    Returns
    -------
    GMMHMM or HMM
        Its `fit` continues from these parameters, unless `warm_start=False`.
    """
    bases = [base.__name__ for base in type(model).__mro__ if "hmmlearn" in base.__module__]
    kind = next((name for name in bases if name in KINDS), None)
    if kind is None:
        raise TypeError(f"model must be hmmlearn's {' or '.join(KINDS)}, got {type(model)}")
    if not hasattr(model, "transmat_"):
        raise ValueError(f"this {kind} is not fitted yet")
    options = {"params": model.params, "algorithm": model.algorithm, "warm_start": True} | options
    chain = np.array(model.startprob_, dtype=float), np.array(model.transmat_, dtype=float)
    if kind == "GMMHMM":
        parts = model.weights_, model.means_, model.covars_
        options = {"covariance_type": model.covariance_type} | options
        return GMMHMM.from_parameters(*chain, *parts, **options)
    if kind == "GaussianHMM":
        return _from_gaussian(model, chain, options)
    if kind == "PoissonHMM":
        name, table = "lambdas_", np.array(model.lambdas_, dtype=float)
        columns = Columns.plain("poisson", table.shape[1])
    else:
        name, table = "emissionprob_", np.array(model.emissionprob_, dtype=float)
        columns = Columns(None, ["categorical"], [list(range(table.shape[1]))], [0.0])
    converted = HMM(len(table), columns.families[0], **options)
    converted.startprob_, converted.transmat_ = chain
    setattr(converted, name, table)
    converted._set_columns(columns)
    converted._model()  # refuse bad parameters now
    return converted


def _from_gaussian(model: Any, chain: tuple[Any, Any], options: dict[str, Any]) -> GMMHMM:
    means = np.asarray(model.means_, dtype=float)
    # covars_ needs the width that a fit or a score sets, and may repeat each "spherical" matrix.
    model, kind = copy(model), model.covariance_type
    model.n_features = means.shape[1]
    full = np.asarray(model.covars_, dtype=float)
    full = full[:: len(full) // len(means)]
    diagonals = full.diagonal(axis1=1, axis2=2)
    covars = {"full": full, "tied": full[0], "diag": diagonals, "spherical": diagonals[:, 0]}[kind]
    kind, covars = ("shared", covars) if kind == "tied" else (kind, covars[:, None])
    weights, options = np.ones((len(means), 1)), {"covariance_type": kind} | options
    return GMMHMM.from_parameters(*chain, weights, means[:, None], covars, **options)
