"""What the estimators share of a fit: the rows that it looks at, the search, and its results."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from dialstat._core.checks import count, generator, real
from dialstat._core.partitions import Partitions
from dialstat._core.sequences import Sequences
from dialstat.hmm.data._columns import Columns, covariate_names, features_of, tallies_of
from dialstat.hmm.data._covariates import (
    Covariates,
    covariate_columns,
    covariate_families,
    first_rows,
)
from dialstat.hmm.data._dask import fit_columns, fit_covariates
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import FAMILIES
from dialstat.hmm.estimators._base import EVERYTHING, Rows
from dialstat.hmm.estimators._summary import Summarising
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.hmm.fitting._count_families import with_count_families
from dialstat.hmm.fitting._search import Search, Structure
from dialstat.hmm.fitting._state_order import state_order
from dialstat.hmm.fitting._support import least_support
from dialstat.kernels import Emissions


class Trainable(Summarising):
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

    def _training_rows(self, X: Any, lengths: ArrayLike | None) -> Rows:
        table = self._table(X)
        sequences = Sequences.for_model(self, table, lengths, fitting=True)
        least = count("min_sequences", self.min_sequences)
        if self._has_new_covariates():
            own, owners = covariate_columns(table, covariate_names(self)), sequences.owners
            tallies = tallies_of(own, covariate_families(own, owners), owners)
            self._covariates_ = Covariates.fit(own, own.iloc[first_rows(sequences)], tallies, least)
        if not self._resumes:
            features = features_of(table, self) if isinstance(table, pd.DataFrame) else table
            self._set_columns(Columns.fit(features, self.emissions, sequences, least))
        return self._rows_of(table, sequences)

    def _training_partitions(self, X: Any, lengths: ArrayLike | None) -> Partitions:
        self.needs_lengths_, least = True, count("min_sequences", self.min_sequences)
        if self._resumes:
            table = self._partitions(X, lengths)
        else:
            table = Partitions(X, self.sequence, lengths)
            self._set_columns(fit_columns(self, table, least))
        if self._has_new_covariates():
            self._covariates_ = fit_covariates(self, table, least)
        return table

    def _has_new_covariates(self) -> bool:
        """A warm start may add them to a model that has none."""
        names, fitted = covariate_names(self), self._covariates()
        if fitted is not None and fitted.names != names:
            raise ValueError(f"warm_start needs covariates={fitted.names}")
        return fitted is None and len(names) > 0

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
        if set(self.params) - set("st"):
            enough = count("min_sequences", self.min_sequences)
            self.__dict__.pop("_support_", None)
            if (support := least_support(data, run, family, enough)) < enough:
                self._support_ = support  # which only `to_dict` minds
        self._keep_for_summary(data, run)
        if not self._resumes:
            order = state_order(family.means(run.emissions), self._fitted_columns(), held.X)
            run.renumber(order if structure.may_renumber(order) else np.sort(order), family)
        self.__dict__.update(family.to_attributes(run.emissions))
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
