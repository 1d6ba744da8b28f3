"""What the estimators share: reading rows, training, the fitted attributes, and saving."""

import warnings
from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_array

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.checks import count, generator, limit_cells, numbers, real
from dialstat._core.errors import Option, OptionError
from dialstat._core.partitions import Partitions
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame, is_table
from dialstat.hmm.data._columns import Columns, Table, features_of
from dialstat.hmm.data._dask import fit_columns
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import FAMILIES, Family, Settings
from dialstat.hmm.estimators._decoder import Decoder
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.hmm.fitting._count_families import with_count_families
from dialstat.hmm.fitting._search import Search, Structure
from dialstat.hmm.fitting._support import least_support
from dialstat.hmm.prediction._stream import Stream
from dialstat.kernels import Chain, Emissions

MAX_STATES = 10_000
MOST_HELD_CELLS = 2**23  # of rows × (states + columns)
EVERYTHING = "stmcwel"


class Model(NamedTuple):
    """An estimator's parameters as the kernels take them."""

    chain: Chain
    emissions: Emissions
    family: Family[Any]
    columns: Columns


class Rows(NamedTuple):
    """A table as the kernels take it."""

    X: Floats  # the encoded features, one sequence after another
    sequences: Sequences
    log_unseen: float  # of the categories that the model lacks, which the kernels take as missing


# With a copy of what each was made from. Kept apart, so that predicting changes no estimator.
_PREPARED: WeakKeyDictionary[Any, tuple[Any, Model]] = WeakKeyDictionary()


class BaseHMM(BaseEstimator):
    _CHAIN: ClassVar[tuple[str, ...]] = ("startprob_", "transmat_")
    _SAVED: ClassVar[tuple[str, ...]] = ("needs_lengths_", "history_", "n_iter_", "converged_")
    emissions: Any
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
        return Stream((model.chain, model.emissions, model.columns, self._trained()), state)

    def to_dict(self) -> dict[str, Any]:
        """Give the fields of a saved file.

        Returns
        -------
        dict
            The settings, the columns, the fitted attributes and any decoder.
        """
        model = self._model()
        if (model.columns.rarest or self.min_sequences) < self.min_sequences:
            raise ValueError(
                f"this model holds a category that only {model.columns.rarest} of its sequences "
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
        names = (*self._CHAIN, *self._SAVED, *model.family.attributes, *model.family.priors)
        return {
            "settings": self.get_params() | {"random_state": seed},
            "columns": asdict(model.columns),
            "fitted": {name[:-1]: getattr(self, name) for name in names if hasattr(self, name)},
            "decoder": None if (decoder := self._trained()) is None else asdict(decoder),
        }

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
        model._model()
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _resumes(self) -> bool:
        return self.warm_start and hasattr(self, "transmat_")

    def _all_or_nothing(self, fit: Callable[..., None], *arguments: Any) -> Self:
        """A fit that fails, or is interrupted, leaves the model as it was."""
        before = vars(self).copy()
        try:
            if not self._resumes:
                self.__dict__ = {name: x for name, x in before.items() if not name.endswith("_")}
            fit(*arguments)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _rows(self, X: Any, lengths: ArrayLike | None, *, fitting: bool = False) -> Rows:
        table = _table(X, self)
        sequences = Sequences.for_model(self, table, lengths, fitting=fitting)
        if fitting and not self._resumes:
            table = features_of(table, self) if isinstance(table, pd.DataFrame) else table
            least = count("min_sequences", self.min_sequences)
            self._set_columns(Columns.fit(table, self.emissions, sequences, least))
        encoded, log_unseen = self._encoded(table)
        return Rows(sequences.gather(encoded), sequences, log_unseen)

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

    def _training_partitions(self, X: Any, lengths: ArrayLike | None) -> Partitions:
        self.needs_lengths_ = True
        if self._resumes:
            return self._partitions(X, lengths)
        table = Partitions(X, self.sequence, lengths)
        self._set_columns(fit_columns(self, table, count("min_sequences", self.min_sequences)))
        return table

    def _observations(self, rows: Rows, labels: Codes | None, weights: Any) -> Observations:
        """The training data, without the sequences whose weight is 0."""
        X, sequences, _ = rows
        labels = None if labels is None else sequences.gather(labels)
        data = Observations(X, sequences.lengths, labels, self.n_threads)
        if weights is None:
            return data
        data.weights = sequences.weights(weights)
        kept = np.flatnonzero(np.repeat(data.weights > 0, data.lengths))
        return data if len(kept) == len(X) else data.take(kept)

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

    def _chain(self) -> Chain:
        return Chain(*[getattr(self, name) for name in self._CHAIN])

    def _model(self) -> Model:
        """Made anew only if the user changed a parameter."""
        if not hasattr(self, "transmat_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        source, model = _PREPARED.get(self, (None, None))
        if model is None or source != self._source(model.family):
            columns = self._fitted_columns()
            family = columns.family(self._settings())
            source, emissions = self._source(family), family.from_attributes(vars(self))
            model = Model(deepcopy(self._chain()), emissions, family, columns)
            _PREPARED[self] = source, model
        return model

    def _source(self, family: Family[Any]) -> list[Any]:
        """A copy of all that a `Model` is made from."""
        source: list[Any] = [self._fitted_columns(), self._settings()]
        for name in self._CHAIN + family.attributes:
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
            model.chain,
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

    def _train(
        self,
        data: Observations,
        structure: Structure,
        resumed: Callable[[Emissions], Run],
        init: str,
        n_iter: int,
        tol: float | None,
    ) -> tuple[Run, Observations]:
        """Run Baum-Welch, from the present parameters or after a search, and keep the results.

        The rows come back as the run saw them: its sequences and columns may be in another order.
        """
        n_iter, tol = count("n_iter", n_iter, 0), None if tol is None else real("tol", tol)
        self._check_params()
        if not self._resumes:
            data.refuse_bad_values()
        held = self._held(data, structure.n_states)
        data = held if len(held) == len(data) else data
        if not self._resumes:
            data, held = self._arranged(data, held, structure)
        family = self._fitted_columns().family(self._settings())
        family.prepare(held.X, structure.n_states, not self._resumes)
        if self._resumes:
            run = resumed(family.resume(vars(self)))
            if run.emissions.n_states != structure.n_states:
                raise ValueError(f"warm_start needs n_components={run.emissions.n_states}")
            run.finish(data, family, n_iter, tol)
        else:
            rng = generator(self.random_state, "random_state")
            search = Search(held, family, structure, n_iter, tol, rng)
            run = search.best(data, init, count("n_init", self.n_init))
        self.history_, self.n_iter_ = run.history, len(run.history)
        self.converged_ = run.converged(tol)
        if tol is not None and not self.converged_:
            message = f"{type(self).__name__} did not converge in n_iter={n_iter} steps"
            warnings.warn(f"{message}: raise n_iter or tol", ConvergenceWarning, stacklevel=6)
        self.__dict__.update(family.to_attributes(run.emissions))
        if set(self.params) - set("st"):
            enough = count("min_sequences", self.min_sequences)
            self.__dict__.pop("_support_", None)
            if (support := least_support(data, run, family, enough)) < enough:
                self._support_ = support  # which only `to_dict` minds
        return run, data

    def _arranged(
        self, data: Observations, held: Observations, structure: Structure
    ) -> tuple[Observations, Observations]:
        """Both, ready for a search: the sequences in an order of their own, every family chosen."""
        before, settings = self._fitted_columns(), self._settings()
        if held is data and len(data.lengths) > 1:
            # This names any bad value, while its row is where the user put it.
            before.family(settings).prepare(data.X, structure.n_states, True)
            data = held = data.by_content()
        if "auto" not in before.families:
            return data, held
        self._set_columns(after := with_count_families(before, held, structure, settings))
        self._check_params()
        if after.order == before.order:
            return data, held
        order = [before.order.index(d) for d in after.order]
        return data.with_columns(order), held.with_columns(order)

    def _held(self, data: Observations, n_states: int) -> Observations:
        """The rows that a fit looks at one by one. A warm start needs only their spread."""
        most = max(MOST_HELD_CELLS // (n_states + self.n_features_in_), 200 * n_states)
        if len(data) <= most:
            return data.in_memory()
        return data.sample(most // 16 if self._resumes else most, np.random.default_rng(0))

    def _check_params(self) -> None:
        if self.params == EVERYTHING:
            return
        if not isinstance(self.params, str) or not set(self.params) <= set(EVERYTHING):
            raise ValueError(f"params must be letters of {EVERYTHING!r}, got {self.params!r}")
        families = self._fitted_columns().groups
        needed = {"s", "t"}.union(*(FAMILIES[name].letters for name in families))
        fixed = needed - set(self.params) - ({"w"} if self.n_mix == 1 else set())
        if fixed and not self._resumes:
            raise ValueError(
                f"params leaves out {''.join(sorted(fixed))!r}, but there are no values to hold: "
                "make the model with from_parameters, or fit it and set warm_start=True"
            )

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


def _table(X: Any, estimator: BaseHMM) -> Table:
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
