"""Worlds in which the effect of an action depends on the others in its dialogue."""

from typing import Any

from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.worlds._rules import flag, may_end


def trust() -> World:
    """One failed guess loses the user's trust for good, so the effects of actions multiply."""

    def turn(s: Any, action: str) -> Branches:
        guesses = action == "guess"
        onward = [
            (p / 2, 0.12 * guesses, {"hard": hard, "trusts": s.trusts * (1 - fails)})
            for p, fails in flag(guesses * (0.3 + 0.3 * s.hard))
            for hard in (0, 1)
        ]
        return may_end(onward, 0.1, 4 * s.trusts)

    starts = [(1, {"hard": 0, "trusts": 1})]
    return World.of_rules(starts, ("ask", "guess"), turn, ["hard"], noise=0.3)


def variety() -> World:
    """Any action bores if it is repeated, so every policy that keeps to one does badly."""

    def turn(s: Any, action: str) -> Branches:
        run = min(s.run + 1, 3) if action == s.last else 0
        reward = {"quiz": 0.5, "story": 0.3 + 0.4 * s.young, "song": 0.2}[action] - 0.25 * run
        return may_end([(1, reward, {"last": action, "run": run})], 0.12)

    starts = [(0.5, {"young": young, "last": "", "run": 0}) for young in (0, 1)]
    return World.of_rules(
        starts, ("quiz", "story", "song"), turn, ["young"], discount=0.95, noise=0.8
    )


def switching() -> World:
    """Each style suits one kind of turn, but a change of style confuses the user for two turns."""

    def turn(s: Any, action: str) -> Branches:
        confused = 2 if s.last not in ("", action) else max(s.confused - 1, 0)
        reward = 0.4 * (s.formal == (action == "formal")) - 0.3 * confused
        change = {"last": action, "confused": confused}
        return may_end([(p, reward, change | {"formal": x}) for p, x in flag(0.6)], 0.1)

    starts = [(1, {"formal": 1, "last": "", "confused": 0})]
    return World.of_rules(starts, ("casual", "formal"), turn, ["formal"], discount=0.97, noise=0.7)


def novelty() -> World:
    """A tip is worth less each time that it is given, and always costs a little."""

    def turn(s: Any, action: str) -> Branches:
        tips = action == "tip"
        reward = tips * ((1 + s.stuck) * 0.6**s.tips - 0.45) + 0.1 * (action == "ask")
        onward = [(p, reward, {"stuck": x, "tips": min(s.tips + tips, 9)}) for p, x in flag(0.4)]
        return may_end(onward, 0.1)

    starts = [(1, {"stuck": 0, "tips": 0})]
    return World.of_rules(starts, ("ask", "listen", "tip"), turn, ["stuck"], noise=0.6)


def last_straw() -> World:
    """Users put up with three upsells, and after that they soon leave, with a complaint."""

    def turn(s: Any, action: str) -> Branches:
        sells = action == "upsell"
        change, fed_up = {"upsells": min(s.upsells + sells, 4)}, s.upsells + sells > 3
        reward = 0.3 + sells * (0.2 + 0.3 * s.happy)
        onward = [(p, reward, change | {"happy": x}) for p, x in flag(0.5)]
        return may_end(onward, 0.4 if fed_up else 0.1, -2.0 * fed_up)

    starts = [(1, {"happy": 1, "upsells": 0})]
    return World.of_rules(
        starts, ("serve", "upsell"), turn, ["happy"], logging=lambda _: [0.7, 0.3], noise=0.6
    )


def wrong_move() -> World:
    """A shortcut pays, but on one topic of three it ruins every turn that follows."""

    def turn(s: Any, action: str) -> Branches:
        short = action == "shortcut"
        sound = s.sound * (not (short and s.topic == 0))
        reward = s.sound * (0.5 + 0.3 * short)
        return may_end([(1 / 3, reward, {"topic": x, "sound": sound}) for x in range(3)], 0.1)

    starts = [(1 / 3, {"topic": topic, "sound": 1}) for topic in range(3)]
    return World.of_rules(starts, ("explain", "shortcut"), turn, ["topic"], noise=0.5)


def mismatch() -> World:
    """Each mood has its tone. The other amuses now, and may cost the user's goodwill for good."""

    def turn(s: Any, action: str) -> Branches:
        clashes = s.cheerful != (action == "cheerful")
        onward = [
            (p / 2, 0.15 * clashes, {"cheerful": x, "goodwill": s.goodwill * (1 - lost)})
            for p, lost in flag(0.3 * clashes)
            for x in (0, 1)
        ]
        return may_end(onward, 0.1, 4 * s.goodwill)

    starts = [(0.5, {"cheerful": x, "goodwill": 1}) for x in (0, 1)]
    return World.of_rules(starts, ("cheerful", "sober"), turn, ["cheerful"], noise=0.3)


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
