"""The models of Ultes, Schmitt, ElChab and Minker's comparison."""

from collections.abc import Hashable, Iterable
from typing import Any

from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from dialstat.hmm import ConditionedHMM
from dialstat.quality.models.paper._features import InteractionFeatures
from dialstat.quality.models.paper._svm import NewtonSVC


def paper_models(
    sequence: Hashable = "dialogue",
    *,
    states: Iterable[int] = range(5, 12),
    random_state: int | None = 0,
    **features: Any,
) -> dict[str, Pipeline]:
    """The paper's models on the same features, ready for `evaluate`.

    Parameters
    ----------
    sequence : hashable
        The column or index level that names the dialogue.
    states : iterable of int
        The numbers of hidden states to try with the paper's settings of the CHMM.
    random_state : int or None
        Seeds every model.
    **features : dict
        Options of `InteractionFeatures`. Pass ``statistics=()`` if the table already has
        its window and dialogue levels.

    Returns
    -------
    dict
        Pipelines named "SVM" (linear, on standardised features), "SVM, balanced" (with
        classes weighted equally), "HMM" (one state a label), "CHMM, 5 states" and so on
        (the paper's settings), and "CHMM" (dialstat's defaults).
    """
    first = InteractionFeatures(sequence, **features)

    def pipeline(model: Any, *steps: tuple[str, Any]) -> Pipeline:
        return Pipeline([("features", clone(first)), *steps, ("model", model)])

    def svm(class_weight: str | None) -> Pipeline:
        model = NewtonSVC(class_weight=class_weight)
        return pipeline(model, ("impute", SimpleImputer()), ("scale", StandardScaler()))

    options: dict[str, Any] = {"sequence": sequence, "random_state": random_state}
    return {
        "SVM": svm(None),
        "SVM, balanced": svm("balanced"),
        "HMM": pipeline(ConditionedHMM("labels", objective="joint", **options)),
        **{f"CHMM, {n} states": pipeline(ConditionedHMM.paper(n, **options)) for n in states},
        "CHMM": pipeline(ConditionedHMM(**options)),
    }
