import numpy as np
import pytest
from sklearn.svm import LinearSVC

from dialstat.quality.models.paper._svm import NewtonSVC


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("edges", [[0.8], [-1, 0.5, 2]])
def test_reaches_the_optimum_of_scikit_learns(edges, class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6))
    y = np.digitize(X[:, 0] + X[:, 1] + rng.normal(size=500), edges)
    ours = NewtonSVC(class_weight=class_weight).fit(X, y)
    peer = LinearSVC(class_weight=class_weight, tol=1e-10).fit(X, y)
    assert ours.coef_[-len(peer.coef_) :] == pytest.approx(peer.coef_, abs=1e-6)
    assert ours.predict(X).tolist() == peer.predict(X).tolist()
