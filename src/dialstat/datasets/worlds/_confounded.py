"""Worlds whose old system chose its actions from more than the state."""

from itertools import product
from typing import Any

from scipy.special import expit

from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.worlds._rules import flag, may_end


def confidence() -> World:
    """The old system confirmed when its logged confidence was low, which is when turns go badly."""

    def turn(s: Any, action: str) -> Branches:
        reward = 0.2 * s.confidence - 1 + (action == "confirm") * (0.5 - 0.6 * s.easy)
        onward = [(1 / 20, reward, {"easy": e, "confidence": c}) for e, c in situations]
        return may_end(onward, 0.12)

    def logging(s: Any) -> list[float]:
        return [0.85, 0.15] if s.confidence < 4 else [0.2, 0.8]

    situations = list(product((0, 1), range(10)))
    starts = [(1 / 20, {"easy": e, "confidence": c}) for e, c in situations]
    return World.of_rules(
        starts, ("confirm", "proceed"), turn, ["easy"],
        discount=0.95, logging=logging, context={"confidence": 1}, noise=0.7,
    )  # fmt: skip


def habit() -> World:
    """The old system mostly repeated its last action, and an action's cost comes a turn late."""

    def turn(s: Any, action: str) -> Branches:
        brief = int(action == "brief")
        reward = brief * (0.3 + 0.3 * s.busy) - 0.5 * s.was_brief
        return may_end([(0.5, reward, {"busy": b, "was_brief": brief}) for b in (0, 1)], 0.15)

    def logging(s: Any) -> list[float]:
        return [0.8, 0.2] if s.was_brief else [0.25, 0.75]

    starts = [(1, {"busy": 0, "was_brief": 0})]
    return World.of_rules(starts, ("brief", "full"), turn, ["busy"], logging=logging, noise=0.6)


def escalation() -> World:
    """The old system called in help as failures and a logged risk grew, so help looks harmful."""

    def turn(s: Any, action: str) -> Branches:
        helped = action == "assist"
        onward = [
            (
                p / 5,
                1 - 2 * x - 0.15 * helped,
                {"failed": x, "failures": min(s.failures + x, 4), "risk": risk},
            )
            for p, x in flag(
                0.12 + 0.3 * s.hard + 0.07 * s.risk - helped * (0.03 + 0.09 * s.hard) * 1.5
            )
            for risk in range(5)
        ]
        return may_end(onward, 0.13)

    def logging(s: Any) -> list[float]:
        return [chance := expit(-1.8 + 0.5 * s.failures + 0.45 * s.risk), 1 - chance]

    starts = [
        (0.1, {"failed": 0, "failures": 0, "risk": risk, "hard": hard})
        for risk, hard in product(range(5), (0, 1))
    ]
    return World.of_rules(
        starts, ("assist", "carry on"), turn, ["failed"],
        discount=0.95, logging=logging, context={"risk": 1},
    )  # fmt: skip
