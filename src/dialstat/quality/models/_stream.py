"""One live dialogue, whose exchanges go one at a time through the code that takes a table."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats
from dialstat._core.checks import count, finite
from dialstat.quality.encoding._history import Past
from dialstat.quality.encoding._text import distinct_words


class ExchangeStream:
    """The model has `columns_`, `_signature` and `_texts_kept`, and `_run` gives its results."""

    def __init__(self, model: Any, state: Mapping[str, Any] | None) -> None:
        self._model = copy(model)  # unaffected by a later fit
        self._past = Past() if state is None else self._resume(state)

    def update(self, exchange: Any) -> Floats:
        """Take the next exchange.

        Parameters
        ----------
        exchange : mapping
            The value of each column. None stands for a missing one.

        Returns
        -------
        ndarray
            The row that the model would give it in a table.
        """
        past = self._past
        cells = self._model.columns_._read_exchange(exchange, past.texts)
        results, history = self._model._run(cells, np.array([past.turn]), past)
        texts = [*self._model._texts_kept(past.texts), cells.texts.last]
        self._past = Past(past.turn + 1, texts, history.recent, history.totals[0])
        return results[0]

    @property
    def state(self) -> dict[str, Any]:
        """Plain data, fit for JSON, from which the model's `stream` carries on.

        It holds the words of up to eight exchanges, and does not grow beyond that.
        """
        past = self._past
        state = {"model": self._model._signature(), "turn": past.turn}
        if past.recent is None or past.total is None:
            return state
        sums = {"recent": past.recent.tolist(), "totals": past.total.tolist()}
        *earlier, last = (list(map(distinct_words, texts)) for texts in past.texts)
        return state | sums | {"words": last, "earlier_words": earlier}

    def _resume(self, state: Mapping[str, Any]) -> Past:
        if not isinstance(state, Mapping) or state.get("model") != self._model._signature():
            raise ValueError(
                "state is not that of a stream of this model. After training anew, start a new "
                "stream and give it the dialogue's exchanges again"
            )
        if not (turn := count("state['turn']", state.get("turn"), 0)):
            return Past()
        totals = finite("state['totals']", state["totals"], 1, most=1e300)
        recent = finite("state['recent']", state["recent"]).reshape(
            len(state["recent"]), len(totals)
        )
        said = [*state.get("earlier_words", ()), state["words"]]
        return Past(turn, [list(map(" ".join, texts)) for texts in said], recent, totals)


class QualityStream(ExchangeStream):
    """One live dialogue, rated at a constant cost an exchange. Made by `QualityEstimator.stream`.

    Parameters
    ----------
    model : QualityEstimator
        Fitted.
    state : dict or None
        As for `QualityEstimator.stream`.

    Attributes
    ----------
    probabilities : ndarray or None
        The result of the last update.
    """

    def __init__(self, model: Any, state: Mapping[str, Any] | None) -> None:
        super().__init__(model, state)
        last = state and state.get("probabilities")
        self.probabilities: Floats | None = np.array(last) if last else None

    def update(self, exchange: Any) -> Floats:
        """Rate the next exchange.

        Parameters
        ----------
        exchange : mapping
            The value of each column. None stands for a missing one.

        Returns
        -------
        (classes,) ndarray
            Its row of `predict_proba`.
        """
        self.probabilities = super().update(exchange)
        return self.probabilities

    @property
    def label(self) -> Any:
        """The rating that `predict` gives the last exchange; None before the first."""
        return None if self.probabilities is None else self._model.decide(self.probabilities)

    @property
    def state(self) -> dict[str, Any]:
        """Plain data, fit for JSON, from which `QualityEstimator.stream` carries on."""
        last = self.probabilities
        return super().state | {"probabilities": None if last is None else last.tolist()}
