"""Which steps of a scikit-learn estimator follow dialogues, and so may see unrated rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline


def parameters(model: Any, name: str) -> dict[str, Any]:
    """The parameter `name` of `model` and of each estimator inside it that follows dialogues."""
    found = model.get_params()
    keys = [key for key in found if key.split("__")[-1] == name]
    return {key: found[key] for key in keys if key.removesuffix(name) + "sequence" in found}


def sequence_parameters(model: Any) -> dict[str, Hashable]:
    return parameters(model, "sequence")


def fit_rated(model: Any, X: Any, y: pd.Series, **by_row: Any) -> None:
    """Show unrated rows to the steps that follow dialogues, and hide them from the rest."""
    rated = y.notna().to_numpy()
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    aware = [hasattr(step, "fit") and bool(sequence_parameters(step)) for step in steps]
    if rated.all() or aware[-1]:
        rated = np.ones_like(rated)
    elif any(aware):
        cut = len(steps) - aware[::-1].index(True)
        X, model = model[:cut].fit_transform(X, y), model[cut:]
    X, y = X[rated], y[rated].infer_objects()
    if by_row and isinstance(model, Pipeline):  # the same with metadata routing on or off
        X, model = model[:-1].fit_transform(X, y) if len(model) > 1 else X, model[-1]
    model.fit(X, y, **{name: values[rated] for name, values in by_row.items()})
