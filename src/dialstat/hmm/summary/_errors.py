"""Standard errors from the observed information, which is found by differencing the gradient.

By Fisher's identity the gradient of the log-likelihood is that of the E-step's expected one, so
each costs one pass over the rows.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, ndtri

from dialstat._core.arrays import Flags, Floats
from dialstat.hmm._parameters import BOUNDARY, UNIDENTIFIED, Parameter

MOST_PARAMETERS = 2000  # each costs two E-steps
STEP = 1e-4  # of a parameter's natural change
FLAT = 1e-6  # an eigenvalue of the information, scaled to a unit diagonal, that counts as none


@dataclass(frozen=True, eq=False)
class Summary:
    """A fitted model's parameters, with their standard errors and intervals.

    Attributes
    ----------
    table : DataFrame
        Indexed by parameter, state and term. It has the `estimate`, its `standard_error`, the
        interval from `low` to `high`, and a `note` where those three are NaN: "on the boundary",
        "not identified" or "fixed".
    level : float
        Of the intervals.
    log_likelihood : float
        Of the rows.
    log_odds : bool
        Whether the start and the transitions are log odds, as they are with covariates: against
        starting in state 0, and against staying.
    """

    table: pd.DataFrame
    level: float
    log_likelihood: float
    log_odds: bool

    def to_frame(self) -> pd.DataFrame:
        """Give the table.

        Returns
        -------
        DataFrame
            A row a parameter.
        """
        return self.table.copy()

    def _heading(self) -> str:
        odds = "; start and transitions as log odds" * self.log_odds
        return f"Log-likelihood {self.log_likelihood:.2f}; {100 * self.level:g}% intervals{odds}"

    def _shown(self) -> pd.DataFrame:
        errors = self.table["standard_error"]
        numbers = self.table.select_dtypes("number").items()
        return self.table.assign(**{name: [*map(_digits, x, errors)] for name, x in numbers})

    def __repr__(self) -> str:
        table = self._shown().to_string(max_rows=200)
        return "\n".join([self._heading(), *map(str.rstrip, table.splitlines())])

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self._shown().to_html(max_rows=200)}"


def _digits(value: float, error: float) -> str:
    """Three, or as many as reach the error's first: an interval's ends must not look alike."""
    if np.isnan(value):
        return ""
    needed = (
        1 + np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) if value and error > 0 else 3
    )
    return f"{value:.{int(np.clip(needed, 3, 12))}g}"


def error_table(
    parameters: list[Parameter],
    attributes: Mapping[str, Floats],
    gradient: Callable[[dict[str, Floats]], Mapping[str, Floats]],
    level: float,
) -> pd.DataFrame:
    """`gradient` takes values for the attributes, and gives the log-likelihood's slopes by them."""
    if len(parameters) > MOST_PARAMETERS:
        raise ValueError(
            f"this model has {len(parameters):,} parameters, and summary takes {MOST_PARAMETERS:,}"
        )
    names = list(dict.fromkeys(each.attribute for each in parameters))
    values = np.concatenate([np.ravel(attributes[name]) for name in names])
    ends = np.cumsum([np.size(attributes[name]) for name in names])
    offsets = dict(zip(names, [0, *ends], strict=False))
    free = [each for each in parameters if each.change and not each.note]
    changes = sparse.lil_array((len(free), len(values)))
    for row, each in enumerate(free):
        changes[row, offsets[each.attribute] + np.array([*each.change])] = [*each.change.values()]
    changes = changes.tocsr()

    def slopes(at: Floats) -> Floats:
        parts = zip(names, np.split(at, ends[:-1]), strict=True)
        found = gradient({name: x.reshape(np.shape(attributes[name])) for name, x in parts})
        return changes @ np.concatenate([np.ravel(found[name]) for name in names])

    information = np.zeros((len(free), len(free)))
    for row in range(len(free)):
        step = STEP * changes[[row]].toarray()[0]
        information[row] = (slopes(values - step) - slopes(values + step)) / (2 * STEP)
    cells = [offsets[each.attribute] + each.cell for each in parameters]
    errors, flat = _errors((information + information.T) / 2, changes[:, cells].toarray())
    notes = [
        each.note or (UNIDENTIFIED if lost else BOUNDARY if error > each.widest else "")
        for each, error, lost in zip(parameters, errors, flat, strict=True)
    ]
    errors[np.array(notes) != ""] = np.nan
    reach = ndtri((1 + level) / 2) * errors
    links = np.array([each.link for each in parameters])
    low, high = (_bound(values[cells], side * reach, links) for side in (-1, 1))
    table = pd.DataFrame({"estimate": values[cells], "standard_error": errors})
    return _indexed(table.assign(low=low, high=high, note=notes), [x.label for x in parameters])


def _errors(information: Floats, changes: Floats) -> tuple[Floats, Flags]:
    """Of what each column of `changes` sums up, and whether the likelihood is flat along it."""
    scale = np.sqrt(abs(information.diagonal()))
    scale[scale < 1e-6] = 1e6  # so that a parameter with no say at all counts as flat
    curvatures, axes = np.linalg.eigh(information / np.outer(scale, scale))
    squares, curved = (axes.T @ (changes / scale[:, None])) ** 2, curvatures > FLAT
    errors = np.sqrt((squares[curved] / curvatures[curved, None]).sum(axis=0))
    return errors, squares[~curved].sum(axis=0) > 1e-3 * squares.sum(axis=0)


def _bound(values: Floats, reach: Floats, links: Floats) -> Floats:
    """By the delta method, so that no interval leaves its parameter's range."""
    with np.errstate(all="ignore"):  # each link is tried on the values of the others
        by_log = values * np.exp(reach / values)
        by_logit = expit(logit(values) + reach / (values * (1 - values)))
    return np.select([links == "log", links == "logit"], [by_log, by_logit], values + reach)


def _indexed(table: pd.DataFrame, labels: list[tuple[str, str, str]]) -> pd.DataFrame:
    """By kind of parameter, as they come, and then by state. `loc` warns of an unsorted index."""
    kinds, states, terms = zip(*labels, strict=True)
    by_number = sorted(
        set(states), key=lambda state: ([*map(int, re.findall(r"\d+", state))], state)
    )
    levels = [pd.Index(dict.fromkeys(x).keys()) for x in (kinds, by_number, terms)]
    codes = [level.get_indexer(x) for level, x in zip(levels, (kinds, states, terms), strict=True)]
    table.index = pd.MultiIndex(levels, codes, names=["parameter", "state", "term"])
    return table.take(np.lexsort(codes[1::-1]))
