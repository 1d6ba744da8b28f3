"""Worlds that played no part in shaping the default interval, and so test it blind."""

from itertools import product
from typing import Any

from scipy.special import expit

from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.worlds._rules import flag, may_end


def onboarding() -> World:
    """A task succeeds mostly in the two turns after a demonstration. Each one bores a little."""

    def turn(s: Any, action: str) -> Branches:
        shows = action == "show"
        chance = (action == "try") * (0.25 + 0.45 * (s.fresh > 0) + 0.1 * s.succeeded)
        change = {"fresh": 2 if shows else max(s.fresh - 1, 0), "bored": min(s.bored + shows, 5)}
        reward = 0.2 * (action == "chat")
        onward = [(p, reward + x, change | {"succeeded": x}) for p, x in flag(chance)]
        return may_end(onward, 0.08 + 0.02 * s.bored)

    starts = [(1, {"succeeded": 0, "fresh": 0, "bored": 0})]
    actions = "chat", "show", "try"
    return World.of_rules(starts, actions, turn, ["succeeded"], discount=0.97, noise=0.3)


def on_hold() -> World:
    """Looking things up gives better answers, but each caller will wait only so long in all."""

    def turn(s: Any, action: str) -> Branches:
        looks = action == "look up"
        if looks and s.wait == 0:
            return [(1, -2, None)]
        right = 0.9 if looks else 0.75 - 0.4 * s.tricky
        onward = [
            (p * q, x - 0.3, {"tricky": tricky, "wait": s.wait - looks})
            for (p, x), (q, tricky) in product(flag(right), flag(0.3))
        ]
        return may_end(onward, 0.15, 1)

    starts = [(0.125, {"tricky": 0, "wait": wait}) for wait in range(1, 9)]
    return World.of_rules(starts, ("guess", "look up"), turn, ["tricky"], noise=0.2)


def winning_streak() -> World:
    """The old system kept a style while it worked. Which style suits a user is hidden."""

    def turn(s: Any, action: str) -> Branches:
        playful = int(action == "playful")
        chance = 0.4 + 0.3 * (playful == s.likes) + 0.1 * s.pleased * playful
        return may_end([(p, x, {"pleased": x, "last": playful}) for p, x in flag(chance)], 0.18)

    def logging(s: Any) -> list[float]:
        keeps = 0.85 if s.pleased else 0.45
        return [1 - keeps, keeps] if s.last else [keeps, 1 - keeps]

    starts = [(p, {"pleased": 0, "last": 0, "likes": likes}) for p, likes in flag(0.6)]
    return World.of_rules(starts, ("plain", "playful"), turn, ["pleased"], logging=logging)


def lawsuit() -> World:
    """A bold promise sells now. Each raises the small chance of a very large loss at the end."""

    def turn(s: Any, action: str) -> Branches:
        bold = action == "promise"
        reward, promises = 0.3 + bold * (0.15 + 0.35 * s.doubtful), min(s.promises + bold, 12)
        risk = 0.004 * promises**1.5
        onward = [(0.42, reward, {"doubtful": x, "promises": promises}) for x in (0, 1)]
        sued = (0.16 * risk, reward, {"sued": 1})
        return [(1, -30, None)] if s.sued else [*onward, sued, (0.16 * (1 - risk), reward, None)]

    starts = [(1, {"doubtful": 0, "promises": 0, "sued": 0})]
    return World.of_rules(starts, ("hedge", "promise"), turn, ["doubtful"], noise=0.3)


def triage() -> World:
    """Three turns at most. Questions help with vague problems, and went to the urgent ones."""

    def turn(s: Any, action: str) -> Branches:
        asks = action == "ask"
        solves = 0.1 if asks else 0.65 - 0.4 * s.vague + 0.25 * s.asked - 0.05 * s.urgency
        change = {"asked": s.asked | asks, "turn": s.turn + 1}
        onward = [((1 - solves) * p, -0.1, change | {"vague": s.vague * x}) for p, x in flag(0.7)]
        return [(solves, 1 + 0.3 * s.urgency, None), *may_end(onward, s.turn == 2)]

    def logging(s: Any) -> list[float]:
        return [1 - (chance := expit(0.6 * s.urgency - 1)), chance]

    starts = [
        (1 / 8, {"vague": vague, "urgency": urgency, "asked": 0, "turn": 0})
        for vague, urgency in product((0, 1), range(4))
    ]
    return World.of_rules(
        starts, ("answer", "ask"), turn, ["vague"],
        logging=logging, context={"urgency": 1}, noise=0.1,
    )  # fmt: skip
