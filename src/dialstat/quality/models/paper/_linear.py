"""A scikit-learn linear classifier as plain coefficients, so that it can be saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.utils.validation import check_array

from dialstat._core.arrays import Floats

_STEPS = {k.__name__: k for k in (SimpleImputer, StandardScaler, RobustScaler, LogisticRegression)}
_PROBE = 2.0**40  # so large that the intercept's rounding is lost in the division


@dataclass(frozen=True, eq=False)
class LinearClassifier:
    """Softmax regression. A missing feature adds its row of `missing` to the logits."""

    classes_: NDArray[Any]
    coef: Floats  # (features, classes)
    intercept: Floats
    missing: Floats | None

    @classmethod
    def of(cls, fitted: Any) -> "LinearClassifier":
        """Every step that `describe` accepts is affine, so a probe of each feature tells all."""
        if isinstance(fitted, cls):
            return fitted
        unit = np.eye(n := fitted.n_features_in_)
        imputes = any(type(step) is SimpleImputer for _, step in _steps(fitted))
        probes = np.vstack([0 * unit[0], _PROBE * unit, *[np.where(unit, np.nan, 0)] * imputes])
        logits = fitted.decision_function(
            pd.DataFrame(probes, columns=getattr(fitted, "feature_names_in_", None))
        )
        logits = logits if logits.ndim == 2 else np.outer(logits, [0, 1])
        effects = logits[1:] - logits[0]
        missing = effects[n:] if imputes else None
        return cls(fitted.classes_, effects[:n] / _PROBE, logits[0], missing)

    def predict_proba(self, X: Any) -> Floats:
        X = check_array(X, dtype=float, ensure_all_finite=self.missing is None or "allow-nan")
        gaps = 0 if self.missing is None else np.isnan(X) @ self.missing
        return softmax(np.nan_to_num(X) @ self.coef + self.intercept + gaps, axis=1)


def describe(classifier: Any) -> list[list[Any]]:
    """Each step's name (None outside a Pipeline), class, and options other than the defaults."""
    described = []
    for name, step in _steps(classifier):
        kind = type(step)
        # liblinear normalises one-against-the-rest scores, which is no softmax
        if kind not in _STEPS.values() or getattr(step, "solver", "") == "liblinear":
            raise TypeError(
                f"classifier: {step!r} cannot be saved as coefficients, as a pipeline of "
                f"{', '.join(_STEPS)} can. Use pickle or joblib for this model"
            )
        usual = kind().get_params()
        options = {k: v for k, v in step.get_params().items() if repr(v) != repr(usual[k])}
        if unsaved := {"missing_values", "multi_class"} & set(options):
            raise TypeError(f"classifier: {step!r} cannot be saved with {unsaved.pop()} set")
        described.append([name, kind.__name__, options])
    return described


def rebuild(described: list[list[Any]]) -> Any:
    """The unfitted classifier that `describe` was given."""
    steps = [(name, _STEPS[kind](**options)) for name, kind, options in described]
    return steps[0][1] if steps[0][0] is None else Pipeline(steps)


def _steps(classifier: Any) -> list[tuple[str | None, Any]]:
    return classifier.steps if isinstance(classifier, Pipeline) else [(None, classifier)]
