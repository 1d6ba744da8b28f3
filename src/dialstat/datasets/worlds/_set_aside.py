"""Worlds that played no part in shaping the robust method, and so test it blind."""

from itertools import product
from typing import Any

from scipy.special import expit

from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.worlds._rules import flag, may_end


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


def spacing() -> World:
    """Twelve turns of vocabulary. New words please, but only reviewed ones count in the test."""

    def turn(s: Any, action: str) -> Branches:
        fresh = min(s.fresh + (action == "new"), 6)
        onward = [
            (
                p * q,
                {"new": 0.35, "review": 0, "game": 0.1 + 0.2 * s.bored}[action],
                {"bored": bored, "fresh": fresh - kept, "kept": s.kept + kept, "turn": s.turn + 1},
            )
            for p, kept in flag((action == "review") * (1 - 0.6**fresh))
            for q, bored in flag(0.15 if action == "game" else 0.3 + 0.4 * s.bored)
        ]
        return may_end(onward, s.turn == 11, 1.2 * s.kept)

    starts = [(1, {"bored": 0, "fresh": 2, "kept": 0, "turn": 0})]
    return World.of_rules(starts, ("new", "review", "game"), turn, ["bored"], noise=0.4)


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
