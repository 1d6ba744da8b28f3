"""Let the methods of `QualityEstimator` that rate a table take a Dask DataFrame too."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dialstat._core.partitions import Partitions, joined
from dialstat._core.tables import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def or_by_partition(join: Callable[[Partitions, Any], Any]) -> Callable[[Method], Method]:
    """`join(partitions, rate)` makes the result from a function that rates one partition."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def rate(self: Any, X: Any, *, lengths: Any = None, **options: Any) -> Any:
            if not is_dask(X):
                return method(self, X, lengths=lengths, **options)
            check_is_fitted(self)
            table = Partitions(X, self.sequence, lengths)
            self._rated(table.sample, None)  # it stands for all, if a column is to be refused
            # A lazy result must not change with a later fit.
            return join(table, partial(getattr(copy(self), method.__name__), **options))

        return cast(Method, rate)

    return decorate


def ranked(table: Partitions, rate: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    return joined(table.results(rate)).sort_values("expected", kind="stable")
