import numpy as np

from calls import row
from dialstat import metrics

LABELS = {"sizes": (100, 1_000_000), "unit": "labels"}


def labels(n):
    rng = np.random.default_rng(0)
    y = rng.integers(1, 6, size=n)
    return y, np.clip(y + rng.integers(-1, 2, size=n), 1, 5)


@row("metrics.kappa", **LABELS)
def kappa(n):
    from sklearn.metrics import cohen_kappa_score

    pair = labels(n)
    return lambda: metrics.kappa(*pair), {
        "scikit-learn": lambda: cohen_kappa_score(*pair, weights="linear")
    }


@row("metrics.rho", **LABELS)
def rho(n):
    from scipy.stats import spearmanr

    pair = labels(n)
    return lambda: metrics.rho(*pair), {"SciPy": lambda: spearmanr(*pair)}


@row("metrics.uar", **LABELS)
def uar(n):
    from sklearn.metrics import balanced_accuracy_score

    pair = labels(n)
    return lambda: metrics.uar(*pair), {"scikit-learn": lambda: balanced_accuracy_score(*pair)}
