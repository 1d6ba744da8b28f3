"""Worlds that mix several difficulties: moods that fade, learning, and actions that end it all."""

from itertools import product
from typing import Any

from scipy.special import expit

from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.worlds._rules import flag, may_end


def rapport() -> World:
    """Small talk wastes a turn, and builds a fading rapport that makes requests succeed."""

    def turn(s: Any, action: str) -> Branches:
        warms = {"request": 0, "chat": 0.7, "thank": 0.2 + 0.4 * s.agreed}[action]
        agrees = {"request": 0.25 + 0.15 * s.rapport, "chat": 0.05, "thank": 0.15}[action]
        onward = [
            (p * q * r, x, {"agreed": x, "rapport": min(max(s.rapport + up - down, 0), 4)})
            for (p, x), (q, up), (r, down) in product(flag(agrees), flag(warms), flag(0.2))
        ]
        return may_end(onward, 0.14 - 0.02 * s.rapport)

    starts = [(1, {"agreed": 0, "rapport": 1})]
    actions = "request", "chat", "thank"
    return World.of_rules(starts, actions, turn, ["agreed"], discount=0.97, noise=0.2)


def placement() -> World:
    """Pupils learn most from tasks that they half manage. A logged pretest chose the old tasks."""

    def turn(s: Any, action: str) -> Branches:
        chance = expit(0.7 * s.ability - (3 if action == "hard" else 0.3))
        onward = [
            (p * q, 0.3 * x, {"correct": x, "ability": min(s.ability + learns, 8)})
            for (p, x), (q, learns) in product(flag(chance), flag(1.6 * chance * (1 - chance)))
        ]
        return may_end(onward, 0.08, s.ability - s.pretest)

    def logging(s: Any) -> list[float]:
        return [chance := expit(1 - 0.6 * s.pretest - 0.5 * s.correct), 1 - chance]

    starts = [(0.25, {"correct": 0, "ability": x, "pretest": x}) for x in range(4)]
    return World.of_rules(
        starts, ("easy", "hard"), turn, ["correct"],
        logging=logging, context={"pretest": 1}, noise=0.3,
    )  # fmt: skip


def handover() -> World:
    """Some problems need a person, whom the old system called the more readily as time passed."""

    def turn(s: Any, action: str) -> Branches:
        if action == "hand over":
            return [(1, 1.5 - 0.25 * s.tries, None)]
        solves = [[0.3, 0.15 + 0.3 * (s.mood == 2)], [0.02, 0.08]][s.hard][action == "clarify"]
        onward = [
            (p * (1 - solves), -0.1, {"mood": max(s.mood - x, 0), "tries": min(s.tries + 1, 8)})
            for p, x in flag(0.2 + 0.3 * s.hard)
        ]
        return [(solves, 3, None), *may_end(onward, 0.15 - 0.06 * s.mood, -1)]

    def logging(s: Any) -> list[float]:
        return [3, 3, 0.6 + 0.3 * s.tries]

    starts = [(p, {"mood": 2, "tries": 0, "hard": hard}) for p, hard in flag(0.4)]
    actions = "answer", "clarify", "hand over"
    return World.of_rules(starts, actions, turn, ["mood"], logging=logging, noise=0.2)
