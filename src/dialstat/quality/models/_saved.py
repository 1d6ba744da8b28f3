"""The saved fields that this package's estimators share. docs/saved-models.md lists them."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

TOKENISER = 1  # a change to what `kernels.text.Tokens` gives needs a new number, and the old code


def shared_fields(model: Any) -> dict[str, Any]:
    check_is_fitted(model)
    if getattr(model, "private_", False):
        raise ValueError(
            "this model was fitted on so few dialogues or people that it holds words or categories "
            "which may be one person's details. Fit it on more, or with min_dialogues=1 to save it "
            "anyway"
        )
    options = model.get_params(deep=False)
    if not isinstance(options.get("random_state", 0), int | np.integer):
        options["random_state"] = None
    return {
        "options": options,
        "feature_names": getattr(model, "feature_names_in_", None),
        "n_features": model.n_features_in_,
        "needs_lengths": model.needs_lengths_,
        "first": getattr(model, "first_", None),
        "tokeniser": TOKENISER,
    }


def from_shared_fields(cls: Any, fields: dict[str, Any]) -> Any:
    if fields["tokeniser"] != TOKENISER:
        raise ValueError(f"it splits text by tokeniser {fields['tokeniser']}: upgrade dialstat")
    model = cls(**fields["options"])
    model.n_features_in_, model.needs_lengths_ = fields["n_features"], fields["needs_lengths"]
    model.first_ = fields["first"]
    if fields["feature_names"] is not None:
        model.feature_names_in_ = fields["feature_names"]
    return model
