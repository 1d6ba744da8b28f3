"""`QualityEstimator`: ridge regressions, stacked under a small network."""
