"""Missing values under a Gaussian. The vector steps see whole frames, and are then corrected."""

from libc.math cimport isnan
from libc.stdint cimport int32_t
from libc.string cimport memset

from dialstat.kernels.hmm._gaussians cimport HALF_LOG_2PI, Workspace, invert_root
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport DS_PANEL


cdef void find_gaps(Gaussians gaussians, Frames* frames) noexcept nogil:
    cdef Workspace* space = <Workspace*>frames.workspace
    cdef Py_ssize_t t, d, c, i, j, k, n_gaps = 0, dim = gaussians.dim
    cdef const double* root
    space.gap_start[0] = 0
    for t in range(frames.tile.n_frames):
        for d in range(dim):
            space.gap[n_gaps] = d
            n_gaps += isnan(frames.tile.value[d * frames.tile.stride + t]) != 0
        space.gap_start[t + 1] = n_gaps
    if not gaussians.full or space.has_precision:
        return
    space.has_precision = True
    memset(space.precision, 0, gaussians.n * dim * dim * sizeof(double))
    for c in range(gaussians.n):
        for k in range(dim):
            root = gaussians.root + (c * dim + k) * dim
            for i in range(k + 1):
                for j in range(k + 1):
                    space.precision[(c * dim + i) * dim + j] += root[i] * root[j]


cdef void fill_gaps(
    Gaussians gaussians, Frames* frames, Py_ssize_t c, const double* weight, double* sums
) noexcept nogil:
    """Put each missing value at its mean under Gaussian c, given the rest of its frame.

    Sets the workspace's `correction`. With `weight`, adds the gaps' spread to the moments.
    """
    cdef Workspace* space = <Workspace*>frames.workspace
    cdef Py_ssize_t t, k, d, dim = gaussians.dim
    cdef const double* deviation = gaussians.root + c * dim
    cdef double* moments = NULL if weight == NULL else sums + c * gaussians.moment_size
    cdef double term
    for t in range(frames.tile.n_frames):
        term = 0
        if not gaussians.full:
            for k in range(space.gap_start[t], space.gap_start[t + 1]):
                d = space.gap[k]
                frames.tile.value[d * frames.tile.stride + t] = gaussians.mean[c * dim + d]
                term += gaussians.log_root[c * dim + d]
                if weight != NULL:
                    moments[2 + 2 * d] += weight[t] * deviation[d] * deviation[d]
        elif space.gap_start[t] < space.gap_start[t + 1]:
            term = condition(gaussians, frames, c, t, 0 if weight == NULL else weight[t], moments)
        space.correction[t] = term + (space.gap_start[t + 1] - space.gap_start[t]) * HALF_LOG_2PI


cdef double condition(
    Gaussians gaussians, Frames* frames, Py_ssize_t c, Py_ssize_t t, double weight, double* moments
) noexcept nogil:
    """Given the rest, the gaps of frame t are Gaussian with their own block of the precision.

    Returns the log-determinant of their covariance's Cholesky factor.
    """
    cdef Workspace* space = <Workspace*>frames.workspace
    cdef Py_ssize_t i, j, k, dim = gaussians.dim, n = space.gap_start[t + 1] - space.gap_start[t]
    cdef Py_ssize_t padded = round_up(dim + 1, DS_PANEL)
    cdef const int32_t* gap = space.gap + space.gap_start[t]
    cdef const double* mean = gaussians.mean + c * dim
    cdef const double* precision = space.precision + c * dim * dim
    cdef double* centred = space.gap_work
    cdef double* pull = centred + dim
    cdef double* offset = pull + dim
    cdef double* root = offset + dim
    cdef double total, log_determinant
    for j in range(dim):
        centred[j] = frames.tile.value[j * frames.tile.stride + t] - mean[j]
    for i in range(n):
        centred[gap[i]] = offset[i] = 0
    for i in range(n):
        total = 0
        for j in range(dim):
            total += precision[gap[i] * dim + j] * centred[j]
        pull[i] = total
        for j in range(n):
            root[i * n + j] = precision[gap[i] * dim + gap[j]]
    log_determinant = invert_root(root, n)
    for k in range(n):
        total = 0
        for j in range(k + 1):
            total += root[k * n + j] * pull[j]
        for i in range(k + 1):
            offset[i] -= root[k * n + i] * total
            for j in range(i + 1 if weight > 0 else 0):
                moments[(gap[i] + 1) * padded + gap[j] + 1] += (
                    weight * root[k * n + i] * root[k * n + j]
                )
    for i in range(n):
        frames.tile.value[gap[i] * frames.tile.stride + t] = mean[gap[i]] + offset[i]
    return -log_determinant
