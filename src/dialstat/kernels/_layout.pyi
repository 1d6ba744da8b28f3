# Used from Cython alone.
