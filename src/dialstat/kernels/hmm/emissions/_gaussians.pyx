"""Gaussians, factorised for the vector steps: their log-densities and moments over a tile.

The vector steps see whole frames, and are then corrected for any missing values.
"""

from dialstat._core.checks import count

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, fabs, isnan, log, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dialstat.kernels.hmm._arrays cimport new_floats
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport DS_LANES, DS_PANEL

cdef double HALF_LOG_2PI = 0.9189385332046727
cdef Py_ssize_t MAX_FEATURES = 100_000


cdef double invert_root(double* a, Py_ssize_t n) noexcept nogil:
    """Overwrite the lower triangle of a symmetric matrix with the inverse of its Cholesky factor.

    Returns the log-determinant of that factor, or NaN if there is none. Each row operation builds
    the inverse up to column j, and eliminates in the upper triangle.
    """
    cdef Py_ssize_t i, j, k
    cdef double pivot, share, log_determinant = 0, product = 1
    cdef double* row
    cdef double* other
    for j in range(n):
        row = a + j * n
        pivot, row[j] = row[j], 1
        if not pivot > 0:
            return NAN
        for i in range(j + 1, n):
            other = a + i * n
            share = row[i] / pivot
            for k in range(j):
                other[k] -= share * row[k]
            other[j] = -share
            for k in range(i, n):
                other[k] -= share * row[k]
        share = 1 / sqrt(pivot)
        for k in range(j + 1):
            row[k] *= share
        product *= share
        if j + 1 == n or not 1e-100 < product < 1e100:  # a logarithm costs a small row
            log_determinant, product = log_determinant - log(product), 1
    return log_determinant


cdef bint symmetric(const double* a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef bint alike = True
    for i in range(n):
        for j in range(i):
            alike &= fabs(a[i * n + j] - a[j * n + i]) <= 1e-6 * (a[i * n + i] + a[j * n + j])
    return alike


cdef class Gaussians(Buffers):
    """The components of mixtures, factorised."""

    cdef int read(self, const Values* means, const Values* covariances) except -1:
        """Finite means (K, M, D), and variances (K, M, D) or covariances (K, M, D, D)."""
        cdef Py_ssize_t dim = means.shape[2], c
        if not 1 <= dim <= MAX_FEATURES:
            count("the number of features", dim, 1, MAX_FEATURES)
        cdef bint full = covariances.ndim == 4
        cdef Py_ssize_t n = means.size // dim, size = covariances.size
        cdef Py_ssize_t padded = round_up(dim + 1, DS_PANEL)
        self.n, self.dim, self.full = n, dim, full
        self.factor_size = padded * (padded + DS_PANEL) // 2 if full else dim
        self.moment_size = padded * padded if full else round_up(1 + 2 * padded, DS_LANES)
        self.cost = 0.3 * dim + n * (0.5 + (0.012 * dim * dim if full else 0) + 0.04 * dim)
        self.mean, self.constant = self.doubles(n * dim), self.doubles(n)
        self.factor, self.root = self.doubles(n * self.factor_size), self.doubles(size)
        self.log_root = NULL if full else self.doubles(size)
        memcpy(self.mean, means.first, n * dim * sizeof(double))
        memcpy(self.root, covariances.first, size * sizeof(double))
        for c in range(n):
            if full and dim > 100:
                PyErr_CheckSignals()
                with nogil:
                    self.constant[c] = self.factorise(c)
            else:
                self.constant[c] = self.factorise(c)
            if isnan(self.constant[c]):
                where = list(divmod(c, means.shape[1]))
                rule = "symmetric and positive-definite" if full else "positive"
                raise ValueError(f"covariances{where} must be {rule}")
        return 0

    cdef double factorise(self, Py_ssize_t c) noexcept nogil:
        """Returns the log-density at the mean, or NaN if the covariance is not one."""
        cdef Py_ssize_t d, i, panel, end, dim = self.dim
        cdef double log_determinant = 0
        cdef double* root = self.root + c * dim * (dim if self.full else 1)
        cdef double* factor = self.factor + c * self.factor_size
        if self.full:
            log_determinant = invert_root(root, dim) if symmetric(root, dim) else NAN
            for panel in range((dim - 1) // DS_PANEL, -1, -1):
                end = dim - panel * DS_PANEL
                for d in range(end):
                    for i in range(end - DS_PANEL, end):
                        factor[0] = root[i * dim + d] if d <= i else 0
                        factor += 1
        else:
            for d in range(dim):
                root[d] = sqrt(root[d]) if root[d] > 0 else NAN
                factor[d] = 1 / root[d]
                self.log_root[c * dim + d] = log(root[d])
                log_determinant += self.log_root[c * dim + d]
        return -dim * HALF_LOG_2PI - log_determinant

    cdef Workspace* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        cdef Workspace* space = <Workspace*>owner.reserve(sizeof(Workspace))
        cdef Py_ssize_t dim = self.dim
        space[0] = Workspace(
            work=owner.doubles(self.full * (dim + DS_PANEL) * max(stride, 4 * DS_LANES)),
            weight=owner.doubles(stride), correction=owner.doubles(stride),
            gap_start=owner.indices(stride + 1), gap=owner.indices(dim * stride),
            gap_work=owner.doubles(self.full * (dim + 3) * dim),
            precision=owner.doubles(self.full * self.n * dim * dim), has_precision=False,
        )
        return space

    cdef void log_density(
        self, Frames* frames, Py_ssize_t c, double constant, double* out
    ) noexcept nogil:
        """`constant` less half of each frame's squared Mahalanobis distance from Gaussian c."""
        frames.simd.log_gaussian(
            &frames.tile, self.mean + c * self.dim, self.factor + c * self.factor_size, self.full,
            constant, (<Workspace*>frames.workspace).work, out,
        )

    cdef void add_moments(
        self, Frames* frames, Py_ssize_t c, const double* weight, double* sums
    ) noexcept nogil:
        frames.simd.moments(
            &frames.tile, self.mean + c * self.dim, weight, self.full,
            (<Workspace*>frames.workspace).work, sums + c * self.moment_size,
        )

    cdef unpack(self, const double* sums, tuple shape):
        """Counts of this shape, first moments and second moments, from their native layout."""
        cdef Py_ssize_t c, i, j, n = self.n, dim = self.dim, padded = round_up(dim + 1, DS_PANEL)
        cdef const double* source
        cdef double* total
        cdef double* first
        cdef double* second
        counts = new_floats(shape, n, &total)
        shape += (dim,)
        firsts = new_floats(shape, n * dim, &first)
        if self.full:
            shape += (dim,)
        seconds = new_floats(shape, n * dim * (dim if self.full else 1), &second)
        for c in range(n):
            source = &sums[c * self.moment_size]
            total[c] = source[0]
            for i in range(dim):
                if self.full:
                    first[c * dim + i] = source[(i + 1) * padded]
                    for j in range(i + 1):
                        second[(c * dim + i) * dim + j] = source[(i + 1) * padded + j + 1]
                        second[(c * dim + j) * dim + i] = source[(i + 1) * padded + j + 1]
                else:
                    first[c * dim + i], second[c * dim + i] = source[1 + 2 * i], source[2 + 2 * i]
        return counts, firsts, seconds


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
