from typing import Any

import numpy as np


def policy(old: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had no unit of assignment, and kept weights in place of chances."""
    steps, logging = old["steps"], old["logging"]
    assigned = "turn" if steps["turn"] is None else _unit(steps)
    if logging is not None:
        row = steps["state"].astype(np.int64) * len(old["actions"]) + steps["action"]
        shares = np.bincount(row)[row] / np.bincount(steps["state"])[steps["state"]]
        decisions = slice(None) if assigned == "turn" else steps["turn"] == 0
        models = [_model(account, shares, decisions) for account in logging["accounts"]]
        logging = {"models": models, "ambiguous": logging["suspects"]}
    lacking = dict.fromkeys(["prognosis", "tree", "held_out"])
    return old | lacking | {"assigned": assigned, "logging": logging}


def _unit(steps: dict[str, Any]) -> str:
    action, first = steps["action"], steps["turn"] == 0
    if first.all():
        by_turn = (steps["next_state"] >= 0).any()
    else:
        by_turn = not np.ptp(action) or (np.diff(action) != 0)[~first[1:]].any()
    if by_turn:
        return "turn"
    users = steps["user"][first]
    n_pairs = len(np.unique([users, action[first]], axis=1).T)
    return "user" if n_pairs == len(np.unique(users)) < len(users) else "dialogue"


def _model(account: dict[str, Any], shares: Any, decisions: Any) -> dict[str, Any]:
    weight, impossible = account["weight"], account["impossible"]
    with np.errstate(divide="ignore"):  # an action that had no chance had no weight
        chances = None if weight is None else (shares / weight)[decisions]
    kept = {name: account[name] for name in ("causes", "assumed", "given")}
    return kept | {
        "chances": chances,
        "impossible": None if impossible is None else impossible[decisions],
    }


def model_switcher(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"model": old["model"] and policy(old["model"]), "loses": False}


MIGRATIONS = {"policy": policy, "model_switcher": model_switcher}
