from libc.stdint cimport int32_t

from dialstat.kernels.hmm._arrays cimport Values
from dialstat.kernels.hmm.emissions._base cimport Frames
from dialstat.kernels.runtime.buffers cimport Buffers

cdef double HALF_LOG_2PI


cdef double invert_root(double* a, Py_ssize_t n) noexcept nogil


cdef struct Workspace:
    double* work
    double* weight  # a value for each frame, for the caller's use
    double* correction  # of each frame's log-density, for its missing values
    int32_t* gap_start  # each frame's first entry in `gap`
    int32_t* gap  # the features that are missing
    double* gap_work
    double* precision  # of full covariances, once a value is missing
    bint has_precision


cdef class Gaussians(Buffers):
    cdef Py_ssize_t n, dim
    cdef bint full
    cdef Py_ssize_t factor_size, moment_size  # of one Gaussian
    cdef double cost  # of one frame
    cdef double* mean
    cdef double* factor
    cdef double* constant  # the log-density at the mean
    cdef double* root  # standard deviations, or inverse Cholesky factors as plain matrices
    cdef double* log_root  # diagonal only

    cdef int read(self, const Values* means, const Values* covariances) except -1
    cdef double factorise(self, Py_ssize_t c) noexcept nogil
    cdef Workspace* workspace(self, Buffers owner, Py_ssize_t stride) except NULL
    cdef void log_density(
        self, Frames* frames, Py_ssize_t c, double constant, double* out
    ) noexcept nogil
    cdef void add_moments(
        self, Frames* frames, Py_ssize_t c, const double* weight, double* sums
    ) noexcept nogil
    cdef unpack(self, const double* sums, tuple shape)


cdef void find_gaps(Gaussians gaussians, Frames* frames) noexcept nogil
cdef void fill_gaps(
    Gaussians gaussians, Frames* frames, Py_ssize_t c, const double* weight, double* sums
) noexcept nogil
