"""Filtering one frame at a time."""

import numpy as np

from dialstat._core.checks import numbers, real

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from dialstat.kernels.hmm.inference._arguments cimport check_model
from dialstat.kernels.hmm._arrays cimport bounded, cells, of_shape
from dialstat.kernels.hmm.emissions._base cimport Emissions, Tiles
from dialstat.kernels.hmm.inference._chain cimport Chain, Layout, label_marginals, state_marginals
from dialstat.kernels.hmm.inference._logits cimport LogitChain, RowChain
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport DS_LOG, ds_chain, ds_run


cdef class Filter(Buffers):
    """Filter one sequence as its frames arrive, at a constant cost for each.

    It works in logarithms, so that it never has to go back. It can be pickled and copied.

    Parameters
    ----------
    chain : Chain
        The start and transition probabilities.
    mixtures : Emissions, optional
        Without them, a frame holds the states' log-densities.
    state : dict, optional
        The `state` of another filter of this model, from which to go on.

    Attributes
    ----------
    log_likelihood : float
        Of the frames so far.

    Examples
    --------
    >>> from dialstat.kernels import Chain, Filter
    >>> live = Filter(Chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]))
    >>> live.update(np.log([0.2, 0.6]))
    array([0.25, 0.75])
    """

    cdef Chain chain
    cdef Layout layout
    cdef Tiles tiles
    cdef RowChain by_row
    cdef ds_run step
    cdef object log_alpha  # less `log_scale`, in padded rows
    cdef double log_scale
    cdef readonly double log_likelihood

    def __init__(self, Chain chain not None, Emissions mixtures=None, state=None):
        check_model(chain, mixtures, chain.n_labels == 1)
        self.chain, self.layout = chain, Layout(chain, DS_LOG)
        self.tiles = Tiles(mixtures, chain.n_states, 1)
        if isinstance(chain, LogitChain):
            self.by_row = RowChain(chain, 1)
        cdef const ds_chain* laid = &self.layout.chain
        cdef Py_ssize_t size = laid.n_rows * laid.width
        self.log_alpha = np.full((laid.n_rows, laid.width), -INFINITY)
        self.step = ds_run(
            n=1, labels=NULL, previous=NULL, emission=self.doubles(laid.width),
            alpha=self.doubles(size), shift=self.tiles.shift, work=self.doubles(4 * size),
        )
        if state is not None and state["log_alpha"] is not None:
            logs = numbers("state", state["log_alpha"])
            if logs.shape != (laid.n_rows, laid.n_states) or np.fmax.reduce(logs, None) != 0:
                raise ValueError("state is not that of a filter of this model")
            self.log_alpha[:, :laid.n_states] = np.fmax(logs, -INFINITY)
            self.step.previous = cells(self.log_alpha, size)
            self.log_scale = real("state", state["log_scale"], -INFINITY)
            self.log_likelihood = self.log_scale + self.layout.simd.log_total(
                laid, self.step.previous
            )

    @property
    def state(self):
        """All that the frames so far have left, as values that JSON can hold."""
        logs = self.log_alpha[:, :self.chain.n_states]
        plain = np.where(logs > -INFINITY, logs, None).tolist() if self.step.previous else None
        return {"log_alpha": plain, "log_scale": self.log_scale}

    def __reduce__(self):
        return Filter, (self.chain, self.tiles.emissions, self.state)

    def update(self, frame, covariates=None):
        """Take one more frame. One that is refused leaves the filter as it was.

        Parameters
        ----------
        frame : array_like of shape (D,), or (K,)
            The features, or without `mixtures` the states' log-densities.
        covariates : array_like, optional
            Only for the chain of an `HMM` with covariates.

        Returns
        -------
        ndarray
            The beliefs in the labels, or with no label chain in the states.
        """
        cdef const ds_chain* chain = &self.layout.chain
        cdef Py_ssize_t bad, size = chain.n_rows * chain.width
        frame = numbers("frame", frame, 1)
        if len(frame) != self.tiles.n_columns:
            raise ValueError(f"frame must have {self.tiles.n_columns} values, got {len(frame)}")
        cdef const double* values = NULL
        if self.by_row is not None:
            covariates = bounded("covariates", covariates, (1,), -1e150, 1e150)
            of_shape("covariates", covariates, (self.by_row.source.n_terms - 1,))
            values = cells(covariates, len(covariates))
        elif covariates is not None:
            raise ValueError("covariates were given, but the chain has none")
        result = np.empty(chain.n_rows if chain.label_step else chain.n_states)
        cdef double* out = cells(result, len(result))
        with cython.critical_section(self):  # a step is shorter than handing over the GIL
            bad = self.tiles.load(cells(frame, len(frame)), 1)
            if bad >= 0:
                raise self.tiles.bad_value(0, bad)
            self.tiles.evaluate(DS_LOG, self.tiles.kept, self.step.shift)
            self.tiles.write(chain, self.step.emission)
            if values:
                chain = self.by_row.load(chain, values, 1, False)
            self.layout.simd.forward(chain, &self.step)
            if not self.step.shift[0] > -INFINITY:
                raise ValueError("frame is impossible under the model, and was not taken in")
            self.step.previous = <double*>memcpy(
                cells(self.log_alpha, size), self.step.alpha, size * sizeof(double)
            )
            self.log_scale += self.step.shift[0]
            self.log_likelihood = self.log_scale + self.layout.simd.log_total(
                chain, self.step.alpha
            )
            self.layout.simd.normalise(chain, &self.step)
            if chain.label_step == NULL:
                state_marginals(chain, self.step.alpha, out)
            else:
                label_marginals(chain, self.step.alpha, out)
        return result
