"""What the estimators share: reading rows, the fitted attributes, and saving."""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.checks import count, finite, generator, limit_cells, numbers, shaped
from dialstat._core.errors import Option, OptionError
from dialstat._core.partitions import Partitions
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame, is_table
from dialstat.hmm.chains._logits import centred, sources
from dialstat.hmm.data._columns import Columns, Table, covariate_names, features_of
from dialstat.hmm.data._covariates import Covariates, first_rows
from dialstat.hmm.data._observations import Observations, given
from dialstat.hmm.emissions import Family, Settings
from dialstat.hmm.estimators._decoder import Decoder
from dialstat.hmm.prediction._stream import Stream
from dialstat.kernels import Chain, Emissions
from dialstat.kernels.hmm import LogitChain

MAX_STATES = 10_000
MOST_HELD_CELLS = 2**23  # of rows × (states + columns)
EVERYTHING = "stmcwel"
COEFFICIENTS = "start_coef_", "transition_coef_"


class Model(NamedTuple):
    """An estimator's parameters as the kernels take them."""

    chain: Chain
    emissions: Emissions
    family: Family[Any]
    columns: Columns
    covariates: Covariates | None


class Rows(NamedTuple):
    """A table as the kernels take it."""

    X: Floats  # the encoded features, one sequence after another
    sequences: Sequences
    log_unseen: float  # of the categories that the model lacks, which the kernels take as missing
    covariates: Floats | None


# With a copy of what each was made from. Kept apart, so that predicting changes no estimator.
_PREPARED: WeakKeyDictionary[Any, tuple[Any, Model]] = WeakKeyDictionary()


class BaseHMM(BaseEstimator):
    _CHAIN: ClassVar[tuple[str, ...]] = ("startprob_", "transmat_")
    _SAVED: ClassVar[tuple[str, ...]] = ("needs_lengths_", "history_", "n_iter_", "converged_")
    emissions: Any
    covariates: Any = None
    n_mix: int
    covariance_type: str
    min_covar: float
    covariance_prior: float
    discrete_prior: float
    dof: float
    min_sequences: int
    params: str
    init: str
    n_iter: int
    tol: float | None
    n_init: int
    warm_start: bool
    sequence: Hashable | None
    order: Hashable | None
    random_state: Any
    n_threads: int | None
    n_features_in_: int
    _decoder_: Decoder | None
    _covariates_: Covariates
    startprob_: Floats
    transmat_: Floats
    weights_: Floats
    means_: Floats
    covars_: Floats

    @property
    def emissions_(self) -> dict[Hashable, str]:
        """Each column's family."""
        columns = self._model().columns
        return dict(zip(columns.labels, columns.families, strict=True))

    @property
    def categories_(self) -> dict[Hashable, list[Any]]:
        """Each categorical column's values, in the order of `emissionprob_`."""
        columns = self._model().columns
        pairs = zip(columns.labels, columns.categories, strict=True)
        return {name: list(known) for name, known in pairs if known is not None}

    def state_means(self) -> pd.DataFrame:
        """Describe the hidden states.

        Returns
        -------
        DataFrame
            A row a state, with each column's expected value and each category's probability.
        """
        model = self._model()
        return model.columns.expected(model.family.means(model.emissions)).rename_axis("state")

    def stream(self, state: dict[str, Any] | None = None) -> Stream:
        """Follow one live sequence: a row in, the probabilities of the labels or states out.

        Parameters
        ----------
        state : dict, optional
            The `state` of an earlier stream of this model, from which to go on.

        Returns
        -------
        Stream
            Its `update` takes the rows.
        """
        model = self._model()
        return Stream(
            (model.chain, model.emissions, model.columns, self._trained(), model.covariates), state
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the fields of a saved file.

        Returns
        -------
        dict
            The settings, the columns, the fitted attributes, and any decoder or covariates.
        """
        model = self._model()
        coded: list[Any] = (
            [model.columns] if model.covariates is None else [model.columns, model.covariates]
        )
        if (rarest := min(x.rarest or self.min_sequences for x in coded)) < self.min_sequences:
            raise ValueError(
                f"this model holds a category that only {rarest} of its sequences "
                "had, which may be one person's details. Fit it on more, or set min_sequences=1 "
                "to save it anyway"
            )
        if (support := getattr(self, "_support_", self.min_sequences)) < self.min_sequences:
            raise OptionError(
                f"this model has a state or a mixture's component that rests on only {support} of "
                "its rows or sequences, and so may hold one person's values. Fit fewer states, "
                "fit more sequences, give a column with outliers the family 'student', or set ",
                Option("min_sequences", 1),
                " to save it anyway",
            )
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        names = (*self._chain_names(), *self._SAVED, *model.family.attributes, *model.family.priors)
        fields: dict[str, Any] = {
            "settings": self.get_params() | {"random_state": seed},
            "columns": asdict(model.columns),
            "fitted": {name[:-1]: getattr(self, name) for name in names if hasattr(self, name)},
            "decoder": None if (decoder := self._trained()) is None else asdict(decoder),
        }
        if model.covariates is not None:
            fields["settings"]["covariates"] = model.covariates.names
            fields["covariates"] = asdict(model.covariates)
        return fields

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a model.

        Parameters
        ----------
        fields : dict
            From `to_dict`.

        Returns
        -------
        estimator
            Fitted, and of this class.
        """
        model = cls(**fields["settings"])
        model._set_columns(Columns(**fields["columns"]))
        model.__dict__.update({f"{name}_": value for name, value in fields["fitted"].items()})
        if fields["decoder"] is not None:
            model._decoder_ = Decoder(**fields["decoder"])
        if "covariates" in fields:
            model._covariates_ = Covariates(**fields["covariates"])
        model._model()
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _resumes(self) -> bool:
        return self.warm_start and hasattr(self, "transmat_")

    def _table(self, X: Any) -> Any:
        """An array's covariates go by their places, which so become the columns' names."""
        table = _checked_table(X, self)
        return pd.DataFrame(table) if type(table) is np.ndarray and covariate_names(self) else table

    def _rows(self, X: Any, lengths: ArrayLike | None) -> Rows:
        table = self._table(X)
        return self._rows_of(table, Sequences.for_model(self, table, lengths, fitting=False))

    def _rows_of(self, table: Any, sequences: Sequences) -> Rows:
        (encoded, log_unseen), terms = self._encoded(table), None
        if (covariates := self._covariates()) is not None:
            terms = sequences.gather(covariates.encode(table, first_rows(sequences)))
        return Rows(sequences.gather(encoded), sequences, log_unseen, terms)

    def _encoded(self, table: Table) -> tuple[Floats, float]:
        columns = self._fitted_columns()
        if isinstance(table, pd.DataFrame) and columns.names is None:
            table = features_of(table, self)
        by_place = columns.names is None or isinstance(table, np.ndarray)
        if by_place and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return columns.encode(table)

    def _partitions(self, X: Any, lengths: ArrayLike | None) -> Partitions:
        """Of a Dask DataFrame, for a model that knows its columns."""
        self._model()
        table = Partitions(X, self.sequence, lengths)
        # The sample stands for all rows if a column is to be refused, but not for their order.
        self._encoded(table.sample)
        return table

    def _observations(self, rows: Rows, labels: Codes | None, weights: Any) -> Observations:
        """The training data, without the sequences whose weight is 0."""
        X, sequences, _, covariates = rows
        labels = None if labels is None else sequences.gather(labels)
        data = Observations(X, sequences.lengths, labels, self.n_threads, None, covariates)
        if weights is None:
            return data
        data.weights = sequences.weights(weights)
        kept = np.flatnonzero(np.repeat(data.weights > 0, data.lengths))
        return data if len(kept) == len(X) else data.take(kept)

    def _held(self, data: Observations, n_states: int) -> Observations:
        """The rows that a fit looks at one by one. A warm start needs only their spread."""
        most = max(MOST_HELD_CELLS // (n_states + self.n_features_in_), 200 * n_states)
        if len(data) <= most:
            return data.in_memory()
        return data.sample(most // 16 if self._resumes else most, np.random.default_rng(0))

    def _set_columns(self, columns: Columns) -> None:
        self._columns_, self.n_features_in_ = columns, len(columns.families)
        if columns.names is not None and all(isinstance(name, str) for name in columns.names):
            self.feature_names_in_ = np.array(columns.names, dtype=object)

    def _fitted_columns(self) -> Columns:
        if hasattr(self, "_columns_"):
            return self._columns_
        # The user assigned the parameters, which are then Gaussian.
        self.n_features_in_ = numbers("means_", self.means_, 3).shape[2]
        names = getattr(self, "feature_names_in_", None)
        return Columns.plain("gaussian", self.n_features_in_, names)

    def _settings(self) -> Settings:
        return Settings(
            self.n_mix,
            self.covariance_type,
            self.min_covar,
            self.covariance_prior,
            self.discrete_prior,
            self.dof,
            self.params,
        )

    def _covariates(self) -> Covariates | None:
        return getattr(self, "_covariates_", None)

    def _chain_names(self) -> tuple[str, ...]:
        return self._CHAIN + COEFFICIENTS * hasattr(self, "start_coef_")

    def _chain(self, attributes: Mapping[str, Any] | None = None) -> Chain:
        """From the fitted attributes, or from others in their place."""
        own = vars(self) if attributes is None else attributes
        chain = Chain(*[own[name] for name in self._CHAIN])
        if "start_coef_" not in own:
            return chain
        units = self._covariates_.units
        start, steps = (finite(name, own[name]) for name in COEFFICIENTS)
        shaped("start_coef_", start, (chain.n_states, len(units)))
        shaped("transition_coef_", steps, (chain.n_states, *start.shape))
        coefficients = centred(np.concatenate([steps, start[None]]) @ units, sources(chain) > 0)
        return LogitChain(chain.start, chain.transitions, coefficients)

    def _model(self) -> Model:
        """Made anew only if the user changed a parameter."""
        if not hasattr(self, "transmat_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        source, model = _PREPARED.get(self, (None, None))
        if model is None or source != self._source(model.family):
            columns = self._fitted_columns()
            family = columns.family(self._settings())
            source, emissions = self._source(family), family.from_attributes(vars(self))
            model = Model(deepcopy(self._chain()), emissions, family, columns, self._covariates())
            _PREPARED[self] = source, model
        return model

    def _source(self, family: Family[Any]) -> list[Any]:
        """A copy of all that a `Model` is made from."""
        source: list[Any] = [self._fitted_columns(), self._settings()]
        for name in self._chain_names() + family.attributes:
            array = numbers(name, getattr(self, name, ()))
            source += array.shape, array.tobytes()
        return source

    def _trained(self) -> Decoder | None:
        """What takes the place of Bayes' rule, if anything."""
        return getattr(self, "_decoder_", None)

    def _run(
        self, kernel: Callable[..., Any], X: Any, lengths: ArrayLike | None, **options: Any
    ) -> tuple[Any, Rows]:
        model = self._model()
        rows = self._rows(X, lengths)
        found = kernel(
            given(model.chain, rows.covariates),
            rows.X,
            mixtures=model.emissions,
            lengths=rows.sequences.lengths,
            n_threads=self.n_threads,
            **options,
        )
        return found, rows

    def _log_likelihood(self, X: Any, lengths: ArrayLike | None) -> float:
        scores, rows = self._run(kernels.log_likelihood, X, lengths)
        return float(np.add.reduce(scores)) + rows.log_unseen

    def _sampler(self, n_samples: int, random_state: Any) -> tuple[Model, np.random.Generator]:
        model = self._model()
        limit_cells("the sample", count("n_samples", n_samples) * model.emissions.n_features)
        seed = self.random_state if random_state is None else random_state
        return model, generator(seed, "random_state")

    def _sampled_rows(self, model: Model, states: Indices, rng: np.random.Generator) -> Any:
        rows = model.family.sample(model.emissions, states, rng)
        if self.emissions == "gaussian":
            return rows
        frame = model.columns.decode(rows)
        return frame.to_numpy() if model.columns.names is None else frame


def _checked_table(X: Any, estimator: BaseHMM) -> Table:
    """scikit-learn's checks outlast a small call, so they see only what may be wrong."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    if is_table(X):
        return as_frame(X, "X")
    if np.ma.is_masked(X):
        X = numbers("X", X)
    if isinstance(X, list | tuple) and estimator.emissions != "gaussian":
        X = np.array(X, dtype=object)
    dtype = np.float64 if estimator.emissions == "gaussian" else None
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=estimator, input_name="X")
