"""Format version 1 held the fields of that release's classes, under the classes' names."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from dialstat.io.saved._codec import VALUES, decode
from dialstat.io.saved._version1.hmm import conditioned_hmm, gmm_hmm
from dialstat.io.saved._version1.policy import policy
from dialstat.io.saved._version1.quality import quality_estimator

_MIGRATIONS = {
    "PolicyModel": ("policy", policy),
    "GMMHMM": ("gmm_hmm", gmm_hmm),
    "ConditionedHMM": ("conditioned_hmm", conditioned_hmm),
    "QualityEstimator": ("quality_estimator", quality_estimator),
}


def migrate(tree: Any, array: Callable[[int], NDArray[Any]]) -> tuple[str, dict[str, Any]]:
    """The model's kind, and its fields in the present format."""
    ((name, content),) = tree.items()
    kind, migration = _MIGRATIONS[name]
    return kind, migration(decode(_untagged(content if kind == "policy" else tree), array))


def _untagged(tree: Any) -> Any:
    """The tree with each class's fields as a plain mapping."""
    if isinstance(tree, list):
        return [_untagged(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    if tag == "array" or tag in VALUES:
        return {tag: _untagged(content)}
    return {"fields": {name: _untagged(value) for name, value in content.items()}}
