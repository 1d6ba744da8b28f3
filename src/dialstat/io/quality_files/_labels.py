"""A file's ratings, votes, judge's labels and weights, as `QualityEstimator.fit` takes them."""

from typing import Any

import pandas as pd

from dialstat import quality
from dialstat._core.categories import UNSEEN, Categories
from dialstat._core.columns import refuse
from dialstat._core.errors import Option, OptionError

BREAKDOWN_VOTES = ["breakdown", "possible", "fine"]  # the Dialogue Breakdown Detection Challenge's


def read_labels(
    table: Any, named: dict[str, list[str]], scale: list[str], dialogues: pd.Series
) -> dict[str, Any]:
    """`named` has the columns of each option, and `dialogues` the id of each row to take."""
    rows = dialogues.index

    def ratings(option: str) -> pd.DataFrame:
        each = {name: _on_scale(table[name].rating(), scale) for name in named[option]}
        return pd.DataFrame(each).loc[rows]

    labels = {}
    if named["rating"]:
        labels["y"] = ratings("rating").squeeze("columns")
    if named["votes"]:
        counts = pd.DataFrame({name: table[name].numbers() for name in named["votes"]}).loc[rows]
        labels["y"] = quality.votes(counts, range(1, counts.shape[1] + 1)).convert_dtypes()
    if named["dialogue_rating"]:
        labels["dialogue_ratings"] = _by_dialogue(ratings("dialogue_rating"), dialogues)
    if named["judge"]:
        labels["judge"] = ratings("judge").squeeze("columns")
    if named["weight"]:
        labels["sample_weight"] = table[named["weight"][0]].numbers(missing=False).loc[rows]
    return labels


def _on_scale(ratings: pd.Series, scale: list[str]) -> pd.Series:
    """Words take the order of `scale`."""
    if not scale or ratings.dtype.kind in "iuf" or not ratings.count():
        return ratings
    codes = Categories(scale).codes(ratings)
    unknown = (codes == UNSEEN) & ratings.notna().to_numpy()
    refuse(unknown, ratings, Option("labels"), "has another label")
    return pd.Series(pd.Categorical.from_codes(codes, scale, ordered=True), ratings.index)


def _by_dialogue(ratings: pd.DataFrame, dialogues: pd.Series) -> Any:
    """A dialogue's rating may stand in one of its rows, or be repeated in several."""
    groups = ratings.groupby(dialogues, sort=False)
    for name, counts in groups.nunique().items():
        if counts.max() > 1:
            raise OptionError(
                Option("dialogue_rating"),
                f": column {name!r} has several values in dialogue {counts.idxmax()}. "
                "If it rates turns, give it as ",
                Option("rating"),
            )
    return groups.first().squeeze("columns")
