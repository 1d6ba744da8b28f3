from typing import Any

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.checks import numbers
from dialstat._core.tables import as_record
from dialstat.hmm.data._columns import Columns
from dialstat.hmm.data._covariates import Covariates
from dialstat.hmm.estimators._decoder import Decoder


class Stream:
    """One live sequence, made by a model's `stream`.

    Streams are independent, so each may run in a thread of its own. One can be copied and pickled.
    To store less, keep its `state` and later pass that to the model's `stream`.

    Parameters
    ----------
    model : tuple
        The model's parameters, as it prepares them.
    state : dict or None
        That of an earlier stream, from which to go on.
    """

    def __init__(
        self,
        model: tuple[kernels.Chain, kernels.Emissions, Columns, Decoder | None, Covariates | None],
        state: dict[str, Any] | None,
    ) -> None:
        self._model = chain, emissions, _, decoder, _ = model
        if state is not None and (
            not isinstance(state, dict)
            or set(state) != {"model", "decoder"}
            or (state["decoder"] is None) != (decoder is None)
        ):
            raise ValueError("state is not that of a stream of this model")
        state, self._log_unseen = state or {}, 0.0
        self._filter = kernels.Filter(chain, emissions, state.get("model"))
        self._at_start = not state or state["model"]["log_alpha"] is None
        self._pairs = kernels.Filter(decoder.chain, None, state.get("decoder")) if decoder else None

    def update(self, x: Any) -> Floats:
        """Take the next row.

        Parameters
        ----------
        x : array_like, mapping or Series
            The features and any covariates; by column name only for a model fitted on a table.
            NaN, None or pd.NA marks a missing feature.

        Returns
        -------
        array
            The probabilities of the labels, or of an `HMM`'s states, given the rows so far.
        """
        _, emissions, columns, decoder, covariates = self._model
        terms = None
        if covariates is not None:
            record = as_record(x, "x") or dict(enumerate(np.asarray(x, dtype=object).flat))
            terms = covariates.encode_one(record, self._at_start)
            x = (
                record
                if columns.names
                else [record[k] for k in record if k not in covariates.names]
            )
        row, log_unseen = columns.encode_one(x)
        beliefs = self._filter.update(row, terms)
        self._at_start = False
        self._log_unseen += log_unseen
        if decoder is None or self._pairs is None:
            return beliefs
        evidence = decoder.evidence(emissions, numbers("x", row)[None], 1)
        return self._pairs.update(evidence[0]) @ decoder.owners

    @property
    def log_likelihood(self) -> float:
        """Of the rows so far."""
        return self._filter.log_likelihood + self._log_unseen

    @property
    def state(self) -> dict[str, Any]:
        """A few numbers for each state, in values that JSON can hold. It contains no row."""
        own = self._filter.state
        own["log_scale"] += self._log_unseen
        return {"model": own, "decoder": self._pairs and self._pairs.state}

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._model, self.state)
