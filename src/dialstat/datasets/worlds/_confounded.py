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


def frustration() -> World:
    """Errors frustrate callers, who then hang up. The old system apologised as errors mounted."""
    moves = {"repeat": (0.4, 0.6), "rephrase": (0.3, 0.45), "apologise": (0.45, 0.1)}

    def turn(s: Any, action: str) -> Branches:
        errs, irks = moves[action]
        for (p, error), (q, irked) in product(flag(errs + 0.05 * s.cross), flag(irks)):
            cross = min(s.cross + irked, 4) if error else max(s.cross - (not irked), 0)
            change = {"error": error, "errors": min(s.errors + error, 3), "cross": cross}
            if s.slots == 4 and not error:
                yield p * q, 5 - 0.5 * cross, None
            else:
                onward = [(p * q, -0.1, change | {"slots": s.slots + 1 - error})]
                yield from may_end(onward, 0.01 + 0.04 * cross)

    starts = [(p, {"error": 0, "errors": 0, "cross": x, "slots": 0}) for p, x in flag(0.3)]
    return World.of_rules(
        starts, tuple(moves), turn, ["error"],
        logging=lambda s: [2, 2, 1 + s.errors], noise=0.2,
    )  # fmt: skip


def haggling() -> World:
    """A discount sells now, and teaches the buyer to wait. Large baskets got more of them."""

    def turn(s: Any, action: str) -> Branches:
        cut = action == "discount"
        chance = (0.06 + 0.05 * s.browsing + 0.09 * cut) * 0.85**s.spoiled
        yield chance, (2 + s.basket) * (1 - cut * (0.2 + 0.05 * s.spoiled)), None
        change = {"spoiled": min(s.spoiled + cut, 8)}
        onward = [(p * (1 - chance), 0, change | {"browsing": x}) for p, x in flag(0.5)]
        yield from may_end(onward, 0.05)

    def logging(s: Any) -> list[float]:
        return [chance := expit(0.6 * s.basket - 1.5), 1 - chance]

    starts = [(0.2, {"browsing": 1, "spoiled": 0, "basket": basket}) for basket in range(5)]
    return World.of_rules(
        starts, ("discount", "hold"), turn, ["browsing"],
        logging=logging, context={"basket": 1}, noise=0.1,
    )  # fmt: skip
