from typing import Any

import numpy as np


def policy(old: dict[str, Any]) -> dict[str, Any]:
    evidence, steps = old["evidence"], old["evidence"]["steps"]
    return {
        "features": old["states"]["features"],
        "states": old["states"]["table"],
        "actions": list(old["actions"]),
        "discount": old["discount"],
        **old["solution"],
        "eligible": None,
        "judges": None,
        "steps": steps | {"turn": None if evidence["start_user"] is None else _turns(steps)},
        "starts": {name: evidence[f"start_{name}"] for name in ("state", "weight", "user")},
        "logging": None,
    }


def _turns(steps: dict[str, Any]) -> Any:
    """Steps stood one dialogue after another, so one begins wherever the last did not lead."""
    user, places = steps["user"], np.arange(len(steps["user"]), dtype=np.int32)
    begins = (np.roll(steps["next_state"], 1) != steps["state"]) | (np.roll(user, 1) != user)
    return places - np.maximum.accumulate(places * begins)
