"""Which instruction set's vector routines the kernels call."""

import os

from dialstat.kernels.runtime.csrc cimport ds_available, ds_single

cdef const ds_simd* chosen = ds_available(0)


def instruction_sets():
    """List the instruction sets that this processor can run.

    Returns
    -------
    list of str
        Their names, fastest first.
    """
    return [
        ds_available(rank).name.decode() for rank in range(4) if ds_available(rank) != NULL
    ]


def instruction_set():
    """Name the instruction set in use.

    Returns
    -------
    str
        The fastest, unless DIALSTAT_ISA names another.
    """
    return chosen.name.decode()


def select(name):
    global chosen
    if name not in instruction_sets():
        raise ValueError(f"DIALSTAT_ISA is {name!r}, but this processor has {instruction_sets()}")
    chosen = ds_available(instruction_sets().index(name))


select(os.environ.get("DIALSTAT_ISA", "").lower() or instruction_set())


cdef const ds_simd* chosen_simd() noexcept nogil:
    return chosen


cdef const ds_simd* single_simd() noexcept nogil:
    return &ds_single


cdef const ds_simd* simd_for(Py_ssize_t n_lanes) noexcept nogil:
    """Work that would leave half of the widest vectors empty takes the next width down."""
    return ds_available(1) if chosen.width == 8 and n_lanes <= 4 else chosen


cdef const ds_simd* simd_within(Py_ssize_t n_lanes) noexcept nogil:
    """The widest routines whose vectors this many values fill."""
    cdef int rank = 0
    while ds_available(rank).width > min(n_lanes, chosen.width):
        rank += 1
    return ds_available(rank)
