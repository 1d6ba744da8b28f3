"""Models as JSON trees with arrays set aside. Only the classes named here can be built from one.

The names in `RECORDS` and `ESTIMATORS`, and those classes' fields and attributes, are the file
format. A change to any of them needs a new format version and a migration.
"""

import dataclasses
import datetime
import decimal
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from dialstat.hmm import GMMHMM, ConditionedHMM
from dialstat.kernels import Solution, TabularMDP
from dialstat.mdp import PolicyModel
from dialstat.mdp._evidence import Evidence
from dialstat.mdp._states import Feature, States
from dialstat.quality import QualityEstimator
from dialstat.quality._encoding import Encoding
from dialstat.quality._network import Network
from dialstat.quality._table import Columns

ESTIMATORS = {kind.__name__: kind for kind in (GMMHMM, ConditionedHMM, QualityEstimator)}
RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Columns, Encoding, Evidence, Feature, Network, Solution, States, TabularMDP)
}
MODELS = (PolicyModel, *ESTIMATORS.values())

# Values that JSON lacks: their type, how to take one apart, and how to put it together again.
VALUES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "tuple": (tuple, list, tuple),
    "dict": (dict, lambda mapping: list(mapping.items()), dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "timestamp": (datetime.datetime, lambda time: time.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, str, pd.Timedelta),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda p: pd.Interval(*p)),
    "index": (pd.Index, list, lambda items: pd.Index(items, tupleize_cols=False)),
    "objects": (np.ndarray, list, lambda items: np.fromiter(items, dtype=object)),
    "PolicyModel": (PolicyModel, PolicyModel._parts, lambda parts: PolicyModel(**parts)),
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []

    def encode(self, value: Any) -> Any:
        name = type(value).__name__
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if RECORDS.get(name) is type(value):
            return self._record(
                name, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            )
        if ESTIMATORS.get(name) is type(value):
            check_is_fitted(value)
            # A generator's state says nothing about the fitted model.
            seed = value.random_state if isinstance(value.random_state, int | np.integer) else None
            return self._record(name, vars(value) | {"random_state": seed})
        for tag, (kind, take_apart, _) in VALUES.items():
            if isinstance(value, kind):
                return {tag: self.encode(take_apart(value))}
        raise TypeError(f"model holds a {name}, which cannot be saved: {value!r}")

    def _record(self, name: str, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: {field: self.encode(value) for field, value in fields.items()}}


@dataclasses.dataclass
class Decoder:
    array: Callable[[int], NDArray[Any]]

    def decode(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.decode(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, content),) = tree.items()
        if tag == "array":
            return self.array(content)
        if tag in VALUES:
            return VALUES[tag][2](self.decode(content))
        fields = {field: self.decode(value) for field, value in content.items()}
        if tag in RECORDS:
            return RECORDS[tag](**fields)
        estimator = ESTIMATORS[tag]()
        for name, value in fields.items():
            setattr(estimator, name, value)
        return estimator
