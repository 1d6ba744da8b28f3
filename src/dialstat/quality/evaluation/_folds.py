"""Cross-validation that keeps dialogues whole."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV, check_cv
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from dialstat._core.arrays import Codes, Flags, Indices
from dialstat._core.categories import factorize
from dialstat._core.checks import count
from dialstat._core.columns import column
from dialstat._core.errors import Option, OptionError
from dialstat._core.ratings import one_rating
from dialstat._core.sequences import Sequences
from dialstat.quality.encoding._labels import dialogue_names
from dialstat.quality.models._steps import fit_rated, parameters
from dialstat.quality.models.estimator._rated_table import probability_names

Split = tuple[Indices, Indices]


def split(
    folds: Any, ratings: Indices, dialogues: Indices, people: Indices, rng: np.random.Generator
) -> list[Split]:
    """Training and test rows, each in the table's order. `ratings` are codes, -1 if unrated."""
    if not hasattr(folds, "split") and not np.iterable(folds):
        rated = [len(np.unique(x[ratings >= 0])) for x in (dialogues, people)]
        if count("folds", folds, least=2) > rated[0]:
            raise ValueError(f"folds={folds}, but there are only {rated[0]} dialogues with ratings")
        if folds > rated[1]:
            raise OptionError(
                f"{folds} folds need as many people with ratings, but there are {rated[1]}. "
                "Give fewer ",
                Option("folds"),
                ", or, to test on people whom the model knows, ",
                Option("cluster", False),
            )
        fold = _deal(folds, ratings, people, rng)[people]
        return [fixed_split(fold == k, dialogues) for k in range(folds)]
    rows, tested = np.arange(len(ratings)), np.zeros(len(ratings), dtype=int)
    found = check_cv(folds).split(rows, ratings, people)
    splits = [(np.sort(rows[train]), np.sort(rows[test])) for train, test in found]
    for train, test in splits:
        if np.isin(dialogues[np.union1d(train, np.delete(rows, test))], dialogues[test]).any():
            raise ValueError(
                "folds splits the rows of a dialogue, so a model would be tested on dialogues it "
                "has seen; pass a number, or a splitter that keeps groups, such as GroupKFold"
            )
        tested[test] += 1
    if (tested != 1).any():
        raise ValueError(
            "folds must test every dialogue exactly once, as GroupKFold does; for a fixed test "
            "set, pass test="
        )
    return splits


def fixed_split(test: Flags, dialogues: Indices) -> Split:
    if test.all() or not test.any():
        raise ValueError("test must be true in some rows and false in others")
    if np.isin(dialogues[~test], dialogues[test]).any():
        raise ValueError(
            "test splits the rows of a dialogue, so a model would be tested on what it has seen"
        )
    return np.flatnonzero(~test), np.flatnonzero(test)


def _deal(folds: int, ratings: Indices, people: Indices, rng: np.random.Generator) -> Indices:
    """Each person's fold, at random among those of like ratings."""
    level = pd.Series(ratings).where(ratings >= 0).groupby(people).mean()
    rounds = np.tile(np.arange(folds), (len(level) // folds + 1, 1))
    return rng.permuted(rounds, axis=1).ravel()[
        np.lexsort([rng.random(len(level)), level]).argsort()
    ]


def fit_predict(
    model: Any,
    frame: pd.DataFrame,
    labels: dict[str, Any],
    sequence: Hashable,
    cluster: Hashable | None,
    rows: Split,
) -> tuple[Any, pd.DataFrame | None]:
    """Fit a copy of `model` to the training rows. Return the test's predictions and probabilities.

    They are of its rows, or with no "y" among `labels`, of its dialogues in order of appearance.
    """
    train, test = rows
    model = clone(model)
    for name, value in ("sequence", sequence), ("cluster", False if cluster is None else cluster):
        model.set_params(**{key: value for key, x in parameters(model, name).items() if x is None})
    trained = dialogue_names(Sequences.of(frame.iloc[train], sequence))
    given = {
        name: x if x is None else x.loc[trained] if name == "dialogue_ratings" else x.iloc[train]
        for name, x in labels.items()
    }
    if has_fit_parameter(model, "dialogue_ratings"):
        model.fit(frame.iloc[train], **given)
        if given["y"] is None:
            tested = frame.iloc[test]
            names = dialogue_names(Sequences.of(tested, sequence))
            table = model.rate_dialogues(tested).loc[names]
            chances = table.filter(regex="^p_")
            classes = dict(zip(probability_names(model.classes_), model.classes_, strict=True))
            found = chances.rename(columns=classes) if chances.size else None
            return table["predicted"].to_numpy(), found
        chances = model.predict_proba(frame.iloc[test])
        return model.decide(chances), pd.DataFrame(chances, columns=model.classes_)
    options = _search_options(model, factorize(column(frame, sequence, "sequence"))[0][train])
    if _uses_every_column(model):
        frame = frame.drop(columns=[sequence, cluster], errors="ignore")
    if given["sample_weight"] is not None:
        options["sample_weight"] = given["sample_weight"].to_numpy()
    fit_rated(model, frame.iloc[train], one_rating(given["y"]), **options)
    predicted = np.asarray(model.predict(frame.iloc[test]))
    if not hasattr(model, "predict_proba"):
        return predicted, None
    return predicted, pd.DataFrame(model.predict_proba(frame.iloc[test]), columns=model.classes_)


def _search_options(model: Any, dialogues: Codes) -> dict[str, Any]:
    """Make a search keep dialogues whole, unless it has a splitter of its own that does not."""
    if not isinstance(model, GridSearchCV | RandomizedSearchCV):
        return {}
    if model.cv is None or isinstance(model.cv, int):
        model.set_params(cv=GroupKFold(model.cv or 5))
    grouped = get_routing_for_object(model.cv).consumes("split", ["groups"])
    return {"groups": dialogues} if grouped else {}


def _uses_every_column(model: Any) -> bool:
    """Whether `model` would take the dialogue's name for a feature."""
    parts = [part for part in (model, *model.get_params().values()) if hasattr(part, "fit")]
    return all(
        type(part).__module__.startswith("sklearn.")
        and not isinstance(part, ColumnTransformer | FunctionTransformer)
        for part in parts
    )
