from dialstat.kernels.hmm.emissions._base cimport Emissions
from dialstat.kernels.hmm.emissions._gaussians cimport Gaussians


cdef class Mixtures(Emissions):
    cdef readonly object weights, means, covariances
    cdef readonly Py_ssize_t n_mix
    cdef readonly bint full
    cdef Gaussians gaussians
