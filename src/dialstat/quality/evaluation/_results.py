"""The result of `evaluate`."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd

from dialstat._core.agreement import Agreement
from dialstat._core.columns import suggestion

_BESIDE_INTERVALS = "uar", "kappa", "rho"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`. A row is an exchange, or a dialogue if only those were rated.

    Attributes
    ----------
    scores : DataFrame
        A row for each model and for the `baseline`, with the scores of all folds' predictions,
        pooled. A model that gives no probabilities has NaN for the scores that need them.
    fold_scores : DataFrame
        The same for each model and each fold that has rated rows.
    samples : DataFrame
        The pooled scores in each resample of dialogues; columns are (model, metric).
    predictions : DataFrame
        The held-out prediction of each row, a column for each model.
    probabilities : dict of DataFrame
        By model, if it gives them: each row's held-out probability of each rating.
    y, folds : Series
        Each row's rating, and the fold that tested it.
    level : float
        The coverage of the intervals.
    baseline : str
        The name of the model that gives every row the commonest rating of training, or the mean.
    unit : {"exchanges", "dialogues"}
        What the rows are.
    cluster : hashable or None
        The column of the people who were resampled, if any has several dialogues.
    left_out : list
        The columns that no model saw, since only rated rows have them.
    """

    scores: pd.DataFrame
    fold_scores: pd.DataFrame
    samples: pd.DataFrame = field(repr=False)
    predictions: pd.DataFrame = field(repr=False)
    probabilities: dict[Hashable, pd.DataFrame] = field(repr=False)
    y: pd.Series = field(repr=False)
    folds: pd.Series = field(repr=False)
    level: float
    baseline: str
    unit: str
    cluster: Hashable | None = None
    left_out: list[Hashable] = field(default_factory=list)

    def to_frame(self) -> pd.DataFrame:
        """The scores with their intervals.

        Returns
        -------
        DataFrame
            A row for each model: each metric, then its bounds as `kappa_low`, `kappa_high`.
        """
        low, high = self._bounds(self.samples)
        table = self.scores.copy()
        for metric in self.scores.columns:
            table[f"{metric}_low"] = low.xs(metric, level="metric")
            table[f"{metric}_high"] = high.xs(metric, level="metric")
        return table

    def difference(self, model: Hashable, baseline: Hashable) -> pd.DataFrame:
        """One model's scores less another's, with intervals from paired resamples.

        Parameters
        ----------
        model, baseline : hashable
            The names of two models.

        Returns
        -------
        DataFrame
            The estimate, low and high of each metric.
        """
        self._require(model, "model")
        self._require(baseline, "baseline")
        low, high = self._bounds(self.samples[model] - self.samples[baseline])
        estimate = self.scores.loc[model] - self.scores.loc[baseline]
        return pd.DataFrame({"estimate": estimate, "low": low, "high": high})

    def confusion(self, model: Hashable) -> pd.DataFrame:
        """Count a model's predictions of each rating.

        Parameters
        ----------
        model : hashable
            The name of a model.

        Returns
        -------
        DataFrame
            A row for each true rating, and a column for each predicted one.
        """
        self._require(model, "model")
        if "mae" in self.scores:
            raise ValueError("a continuous score has no confusion matrix; see predictions and y")
        table = Agreement.of(self.y, self.predictions[model])
        counts = np.zeros((len(table.labels),) * 2, dtype=np.int64)
        counts[table.true, table.predicted] = table.counts[0]
        return pd.DataFrame(counts, table.labels.rename("true"), table.labels.rename("predicted"))

    @property
    def unproven(self) -> list[Hashable]:
        """The models whose lead in kappa over the baseline has an interval that reaches 0."""
        models = self.scores.index.drop(self.baseline)
        return [m for m in models if self.difference(m, self.baseline).loc["kappa", "low"] <= 0]

    def __repr__(self) -> str:
        return "\n".join([self._heading(), self._shown().to_string(), *self._verdict()])

    def _repr_html_(self) -> str:
        lines = (f"<p>{escape(line)}</p>" for line in [self._heading(), *self._verdict()])
        return "".join(lines) + self._shown().to_html()

    def _heading(self) -> str:
        where = f"{folds} folds" if (folds := self.folds.nunique()) > 1 else "the test set"
        units = "dialogues" if self.cluster is None else f"by {self.cluster}"
        return (
            f"{self.y.count():,} rated {self.unit} in {where}; "
            f"{100 * self.level:g}% intervals from resampling {units}"
        )

    def _shown(self) -> pd.DataFrame:
        table = self.to_frame().map(lambda x: "-" if np.isnan(x) else f"{x:z.3f}")
        for metric in self.scores.columns.intersection(_BESIDE_INTERVALS):
            table[metric] += " [" + table[f"{metric}_low"] + ", " + table[f"{metric}_high"] + "]"
        return table[self.scores.columns].rename_axis(index=None, columns=None)

    def _verdict(self) -> list[str]:
        names = ", ".join(map(repr, self.unproven))
        return [f"Not clearly better than the baseline, by kappa: {names}"] if names else []

    def _bounds(self, samples: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return samples.quantile((1 - self.level) / 2), samples.quantile((1 + self.level) / 2)

    def _require(self, name: Hashable, argument: str) -> None:
        if name not in self.scores.index:
            raise ValueError(
                f"{argument}: no model {name!r}; {suggestion(name, self.scores.index)}"
            )
