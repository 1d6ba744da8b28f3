"""Worlds in which the state leaves out something that actions add to, and the control."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.process import Process
from dialstat.datasets.worlds._rules import flag, may_end, won_or_lost


def markov() -> World:
    """The control: six states that hide nothing, three actions, and about ten turns."""
    rng = np.random.default_rng(1)
    moves = rng.dirichlet(np.ones(6), (3, 6))
    rewards = rng.normal(size=(6, 1)) + 0.3 * rng.normal(size=(3, 6, 1))
    transitions = np.concatenate([0.9 * moves, np.full((3, 6, 1), 0.1)], axis=2)
    states = pd.DataFrame({"state": range(6)})
    process = Process(states, ("a", "b", "c"), transitions, np.full(6, 1 / 6), rewards, noise=1.5)
    return World(process, ["state"], 0.95, np.full((6, 3), 1 / 3))


def teaching() -> World:
    """Telling helps the next answer and eliciting teaches. Only a test at the end pays."""

    def turn(s: Any, action: str) -> Branches:
        told = action == "tell"
        onward = [
            (p * q, 0, {"correct": correct, "skill": min(s.skill + learns, 8)})
            for p, correct in flag(0.2 + 0.04 * s.skill + 0.45 * told)
            for q, learns in flag(0.1 if told else 0.6)
        ]
        return may_end(onward, 0.1, s.skill + 3 * s.correct)

    starts = [(0.2, {"correct": 0, "skill": skill}) for skill in range(5)]
    return World.of_rules(starts, ("elicit", "tell"), turn, ["correct"], noise=0.3)


def patience() -> World:
    """Confirming prevents errors now, and uses up the patience that the final rating rests on."""

    def turn(s: Any, action: str) -> Branches:
        confirms = action == "confirm"
        onward = [
            (p * q, -error, {"noisy": noisy, "annoyed": min(s.annoyed + confirms, 15)})
            for p, error in flag(0.05 if confirms else 0.2 + 0.65 * s.noisy)
            for q, noisy in flag(0.25 + 0.3 * s.noisy)
        ]
        return may_end(onward, 0.12, 5 - 0.55 * s.annoyed)

    starts = [(p, {"noisy": noisy, "annoyed": 0}) for p, noisy in flag(0.35)]
    return World.of_rules(starts, ("confirm", "proceed"), turn, ["noisy"], noise=0.3)


def expertise() -> World:
    """Hidden experts like open questions and finish sooner; novices need to be directed."""

    def turn(s: Any, action: str) -> Branches:
        chance = [[0.6, 0.25], [0.65, 0.92]][s.expert][action == "open"]
        onward = [(p, fine - 0.5, {"fine": fine}) for p, fine in flag(chance)]
        return may_end(onward, 0.16 if s.expert else 0.08, 2 * s.expert)

    starts = [(0.5, {"fine": 1, "expert": expert}) for expert in (0, 1)]
    return World.of_rules(starts, ("direct", "open"), turn, ["fine"], discount=0.95)


def reminders() -> World:
    """A reminder works now, and each one dulls the user to everything that follows."""

    def turn(s: Any, action: str) -> Branches:
        reminds = action == "remind"
        chance = 0.6 * 0.9**s.tired + reminds * (0.35 - 0.2 * s.active) * 0.85**s.tired
        tired = min(s.tired + reminds, 20)
        return may_end([(p, x, {"active": x, "tired": tired}) for p, x in flag(chance)], 0.09)

    return World.of_rules([(1, {"active": 0, "tired": 0})], ("remind", "wait"), turn, ["active"])


def no_trace() -> World:
    """An offer pays a little now, and costs more at a random end. Nothing shows it till then."""

    def turn(s: Any, action: str) -> Branches:
        offers = action == "offer"
        onward = [
            (1 / 3, 0.3 * offers, {"topic": topic, "debt": min(s.debt + offers, 40)})
            for topic in range(3)
        ]
        return may_end(onward, 0.1, -0.6 * s.debt)

    starts = [(1, {"topic": 0, "debt": 0})]
    return World.of_rules(starts, ("help", "offer"), turn, ["topic"], noise=0.5)


def long_tutor() -> World:
    """Fifty turns and four actions. A move that makes the next answer easy teaches little."""
    moves = {"tell": (0.35, 0), "hint": (0.2, 0.08), "ask": (0.05, 0.25), "probe": (-0.1, 0.2)}

    def turn(s: Any, action: str) -> Branches:
        ease, teaches = moves[action]
        onward = [
            (p * q, 0, {"correct": correct, "skill": min(s.skill + learns, 15)})
            for p, correct in flag(0.3 + 0.02 * s.skill + ease)
            for q, learns in flag(teaches)
        ]
        return may_end(onward, 0.02, 8 * s.skill + 20 * s.correct - 60)

    starts = [(0.25, {"correct": 0, "skill": skill}) for skill in range(4)]
    return World.of_rules(starts, tuple(moves), turn, ["correct"], noise=2)


def fixed_horizon() -> World:
    """Every dialogue has eight turns, but the state does not count them."""

    def turn(s: Any, action: str) -> Branches:
        pushes = action == "push"
        chance = 0.55 * (s.level < 2) if pushes else 0.15 * (s.level < 2)
        reward = 1 + 0.25 * s.level - 0.35 * pushes
        onward = [
            (p, reward, {"level": s.level + up, "turn": s.turn + 1}) for p, up in flag(chance)
        ]
        return may_end(onward, s.turn == 7)

    starts = [(1, {"level": 0, "turn": 0})]
    return World.of_rules(starts, ("push", "stay"), turn, ["level"], noise=0.5)


def rare_sale() -> World:
    """About one dialogue in thirty ends in a sale, and the old system seldom pitched."""

    def turn(s: Any, action: str) -> Branches:
        pitches = action == "pitch"
        for p, sold in flag((0.007 + 0.012 * s.keen * pitches) * (1 - 0.4 * s.pitched)):
            change = [(q, 0, {"keen": k, "pitched": s.pitched | pitches}) for q, k in flag(0.3)]
            yield from (
                [(p, 1, None)] if sold else ((p * q, 0, c) for q, _, c in may_end(change, 0.2))
            )

    starts = [(1, {"keen": 0, "pitched": 0})]
    means = World.of_rules(
        starts, ("chat", "pitch"), turn, ["keen"], logging=lambda _: [0.85, 0.15]
    )
    return replace(
        means, process=won_or_lost(means.process, np.asarray(means.process.rewards)[..., -1])
    )


def engagement() -> World:
    """Adverts pay now and sour a hidden mood, and a user in a sour mood soon leaves."""

    def turn(s: Any, action: str) -> Branches:
        pay, sours = {"advert": (1.5, 0.5), "answer": (1, 0.05), "joke": (0.8, -0.3)}[action]
        onward = [
            (
                p / 2,
                pay + 0.3 * s.evening,
                {"evening": e, "sour": int(np.clip(s.sour + moved * np.sign(sours), 0, 4))},
            )
            for p, moved in flag(abs(sours))
            for e in (0, 1)
        ]
        return may_end(onward, 0.06 + 0.05 * s.sour)

    starts = [(1, {"evening": 0, "sour": 1})]
    return World.of_rules(
        starts, ("advert", "answer", "joke"), turn, ["evening"], discount=0.97, noise=0.5
    )
