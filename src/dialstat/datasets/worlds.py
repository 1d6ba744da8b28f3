"""Simulated worlds whose logs are like real ones: the state hides something that matters."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from dialstat._core.arrays import Floats
from dialstat._core.checks import choice
from dialstat.datasets.hidden import Branches, World
from dialstat.datasets.process import Process


def _flag(chance: float) -> list[tuple[float, int]]:
    return [(chance, 1), (1 - chance, 0)]


def _may_end(branches: Branches, ending: float, final: float = 0) -> Iterator[Any]:
    for chance, reward, change in branches:
        yield chance * (1 - ending), reward, change
        yield chance * ending, reward + final, None


def _won_or_lost(process: Process, chances: Floats) -> Process:
    """The process in which an end pays 1, with these (A, S) chances, and nothing else pays."""
    ends = np.arange(len(process.states) + 1) == len(process.states)
    return replace(process, rewards=0.5 * ends, stake=0.5, success=chances)


def _markov() -> World:
    """The control: six states that hide nothing, three actions, and about ten turns."""
    rng = np.random.default_rng(1)
    moves = rng.dirichlet(np.ones(6), (3, 6))
    rewards = rng.normal(size=(6, 1)) + 0.3 * rng.normal(size=(3, 6, 1))
    transitions = np.concatenate([0.9 * moves, np.full((3, 6, 1), 0.1)], axis=2)
    states = pd.DataFrame({"state": range(6)})
    process = Process(states, ("a", "b", "c"), transitions, np.full(6, 1 / 6), rewards, noise=1.5)
    return World(process, ["state"], 0.95, np.full((6, 3), 1 / 3))


def _teaching() -> World:
    """Telling helps the next answer and eliciting teaches. Only a test at the end pays."""

    def turn(s: Any, action: str) -> Branches:
        told = action == "tell"
        onward = [
            (p * q, 0, {"correct": correct, "skill": min(s.skill + learns, 8)})
            for p, correct in _flag(0.2 + 0.04 * s.skill + 0.45 * told)
            for q, learns in _flag(0.1 if told else 0.6)
        ]
        return _may_end(onward, 0.1, s.skill + 3 * s.correct)

    starts = [(0.2, {"correct": 0, "skill": skill}) for skill in range(5)]
    return World.of_rules(starts, ("elicit", "tell"), turn, ["correct"], noise=0.3)


def _patience() -> World:
    """Confirming prevents errors now, and uses up the patience that the final rating rests on."""

    def turn(s: Any, action: str) -> Branches:
        confirms = action == "confirm"
        onward = [
            (p * q, -error, {"noisy": noisy, "annoyed": min(s.annoyed + confirms, 15)})
            for p, error in _flag(0.05 if confirms else 0.2 + 0.65 * s.noisy)
            for q, noisy in _flag(0.25 + 0.3 * s.noisy)
        ]
        return _may_end(onward, 0.12, 5 - 0.55 * s.annoyed)

    starts = [(p, {"noisy": noisy, "annoyed": 0}) for p, noisy in _flag(0.35)]
    return World.of_rules(starts, ("confirm", "proceed"), turn, ["noisy"], noise=0.3)


def _expertise() -> World:
    """Hidden experts like open questions and finish sooner; novices need to be directed."""

    def turn(s: Any, action: str) -> Branches:
        chance = [[0.6, 0.25], [0.65, 0.92]][s.expert][action == "open"]
        onward = [(p, fine - 0.5, {"fine": fine}) for p, fine in _flag(chance)]
        return _may_end(onward, 0.16 if s.expert else 0.08, 2 * s.expert)

    starts = [(0.5, {"fine": 1, "expert": expert}) for expert in (0, 1)]
    return World.of_rules(starts, ("direct", "open"), turn, ["fine"], discount=0.95)


def _reminders() -> World:
    """A reminder works now, and each one dulls the user to everything that follows."""

    def turn(s: Any, action: str) -> Branches:
        reminds = action == "remind"
        chance = 0.6 * 0.9**s.tired + reminds * (0.35 - 0.2 * s.active) * 0.85**s.tired
        tired = min(s.tired + reminds, 20)
        return _may_end([(p, x, {"active": x, "tired": tired}) for p, x in _flag(chance)], 0.09)

    return World.of_rules([(1, {"active": 0, "tired": 0})], ("remind", "wait"), turn, ["active"])


def _no_trace() -> World:
    """An offer pays a little now, and costs more at a random end. Nothing shows it till then."""

    def turn(s: Any, action: str) -> Branches:
        offers = action == "offer"
        onward = [
            (1 / 3, 0.3 * offers, {"topic": topic, "debt": min(s.debt + offers, 40)})
            for topic in range(3)
        ]
        return _may_end(onward, 0.1, -0.6 * s.debt)

    starts = [(1, {"topic": 0, "debt": 0})]
    return World.of_rules(starts, ("help", "offer"), turn, ["topic"], noise=0.5)


def _long_tutor() -> World:
    """Fifty turns and four actions. A move that makes the next answer easy teaches little."""
    moves = {"tell": (0.35, 0), "hint": (0.2, 0.08), "ask": (0.05, 0.25), "probe": (-0.1, 0.2)}

    def turn(s: Any, action: str) -> Branches:
        ease, teaches = moves[action]
        onward = [
            (p * q, 0, {"correct": correct, "skill": min(s.skill + learns, 15)})
            for p, correct in _flag(0.3 + 0.02 * s.skill + ease)
            for q, learns in _flag(teaches)
        ]
        return _may_end(onward, 0.02, 8 * s.skill + 20 * s.correct - 60)

    starts = [(0.25, {"correct": 0, "skill": skill}) for skill in range(4)]
    return World.of_rules(starts, tuple(moves), turn, ["correct"], noise=2)


def _trust() -> World:
    """One failed guess loses the user's trust for good, so the effects of actions multiply."""

    def turn(s: Any, action: str) -> Branches:
        guesses = action == "guess"
        onward = [
            (p / 2, 0.12 * guesses, {"hard": hard, "trusts": s.trusts * (1 - fails)})
            for p, fails in _flag(guesses * (0.3 + 0.3 * s.hard))
            for hard in (0, 1)
        ]
        return _may_end(onward, 0.1, 4 * s.trusts)

    starts = [(1, {"hard": 0, "trusts": 1})]
    return World.of_rules(starts, ("ask", "guess"), turn, ["hard"], noise=0.3)


def _fixed_horizon() -> World:
    """Every dialogue has eight turns, but the state does not count them."""

    def turn(s: Any, action: str) -> Branches:
        pushes = action == "push"
        chance = 0.55 * (s.level < 2) if pushes else 0.15 * (s.level < 2)
        reward = 1 + 0.25 * s.level - 0.35 * pushes
        onward = [
            (p, reward, {"level": s.level + up, "turn": s.turn + 1}) for p, up in _flag(chance)
        ]
        return _may_end(onward, s.turn == 7)

    starts = [(1, {"level": 0, "turn": 0})]
    return World.of_rules(starts, ("push", "stay"), turn, ["level"], noise=0.5)


def _confidence() -> World:
    """The old system confirmed when its logged confidence was low, which is when turns go badly."""

    def turn(s: Any, action: str) -> Branches:
        reward = 0.2 * s.confidence - 1 + (action == "confirm") * (0.5 - 0.6 * s.easy)
        onward = [(1 / 20, reward, {"easy": e, "confidence": c}) for e, c in situations]
        return _may_end(onward, 0.12)

    def logging(s: Any) -> list[float]:
        return [0.85, 0.15] if s.confidence < 4 else [0.2, 0.8]

    situations = list(product((0, 1), range(10)))
    starts = [(1 / 20, {"easy": e, "confidence": c}) for e, c in situations]
    return World.of_rules(
        starts, ("confirm", "proceed"), turn, ["easy"],
        discount=0.95, logging=logging, context={"confidence": 1}, noise=0.7,
    )  # fmt: skip


def _habit() -> World:
    """The old system mostly repeated its last action, and an action's cost comes a turn late."""

    def turn(s: Any, action: str) -> Branches:
        brief = int(action == "brief")
        reward = brief * (0.3 + 0.3 * s.busy) - 0.5 * s.was_brief
        return _may_end([(0.5, reward, {"busy": b, "was_brief": brief}) for b in (0, 1)], 0.15)

    def logging(s: Any) -> list[float]:
        return [0.8, 0.2] if s.was_brief else [0.25, 0.75]

    starts = [(1, {"busy": 0, "was_brief": 0})]
    return World.of_rules(starts, ("brief", "full"), turn, ["busy"], logging=logging, noise=0.6)


def _rare_sale() -> World:
    """About one dialogue in thirty ends in a sale, and the old system seldom pitched."""

    def turn(s: Any, action: str) -> Branches:
        pitches = action == "pitch"
        for p, sold in _flag((0.007 + 0.012 * s.keen * pitches) * (1 - 0.4 * s.pitched)):
            change = [(q, 0, {"keen": k, "pitched": s.pitched | pitches}) for q, k in _flag(0.3)]
            yield from (
                [(p, 1, None)] if sold else ((p * q, 0, c) for q, _, c in _may_end(change, 0.2))
            )

    starts = [(1, {"keen": 0, "pitched": 0})]
    means = World.of_rules(
        starts, ("chat", "pitch"), turn, ["keen"], logging=lambda _: [0.85, 0.15]
    )
    return replace(
        means, process=_won_or_lost(means.process, np.asarray(means.process.rewards)[..., -1])
    )


def _engagement() -> World:
    """Adverts pay now and sour a hidden mood, and a user in a sour mood soon leaves."""

    def turn(s: Any, action: str) -> Branches:
        pay, sours = {"advert": (1.5, 0.5), "answer": (1, 0.05), "joke": (0.8, -0.3)}[action]
        onward = [
            (
                p / 2,
                pay + 0.3 * s.evening,
                {"evening": e, "sour": int(np.clip(s.sour + moved * np.sign(sours), 0, 4))},
            )
            for p, moved in _flag(abs(sours))
            for e in (0, 1)
        ]
        return _may_end(onward, 0.06 + 0.05 * s.sour)

    starts = [(1, {"evening": 0, "sour": 1})]
    return World.of_rules(
        starts, ("advert", "answer", "joke"), turn, ["evening"], discount=0.97, noise=0.5
    )


def _variety() -> World:
    """Any action bores if it is repeated, so every policy that keeps to one does badly."""

    def turn(s: Any, action: str) -> Branches:
        run = min(s.run + 1, 3) if action == s.last else 0
        reward = {"quiz": 0.5, "story": 0.3 + 0.4 * s.young, "song": 0.2}[action] - 0.25 * run
        return _may_end([(1, reward, {"last": action, "run": run})], 0.12)

    starts = [(0.5, {"young": young, "last": "", "run": 0}) for young in (0, 1)]
    return World.of_rules(
        starts, ("quiz", "story", "song"), turn, ["young"], discount=0.95, noise=0.8
    )


def _escalation() -> World:
    """The old system called in help as failures and a logged risk grew, so help looks harmful."""

    def turn(s: Any, action: str) -> Branches:
        helped = action == "assist"
        onward = [
            (
                p / 5,
                1 - 2 * x - 0.15 * helped,
                {"failed": x, "failures": min(s.failures + x, 4), "risk": risk},
            )
            for p, x in _flag(
                0.12 + 0.3 * s.hard + 0.07 * s.risk - helped * (0.03 + 0.09 * s.hard) * 1.5
            )
            for risk in range(5)
        ]
        return _may_end(onward, 0.13)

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


def _switching() -> World:
    """Each style suits one kind of turn, but a change of style confuses the user for two turns."""

    def turn(s: Any, action: str) -> Branches:
        confused = 2 if s.last not in ("", action) else max(s.confused - 1, 0)
        reward = 0.4 * (s.formal == (action == "formal")) - 0.3 * confused
        change = {"last": action, "confused": confused}
        return _may_end([(p, reward, change | {"formal": x}) for p, x in _flag(0.6)], 0.1)

    starts = [(1, {"formal": 1, "last": "", "confused": 0})]
    return World.of_rules(starts, ("casual", "formal"), turn, ["formal"], discount=0.97, noise=0.7)


def _novelty() -> World:
    """A tip is worth less each time that it is given, and always costs a little."""

    def turn(s: Any, action: str) -> Branches:
        tips = action == "tip"
        reward = tips * ((1 + s.stuck) * 0.6**s.tips - 0.45) + 0.1 * (action == "ask")
        onward = [(p, reward, {"stuck": x, "tips": min(s.tips + tips, 9)}) for p, x in _flag(0.4)]
        return _may_end(onward, 0.1)

    starts = [(1, {"stuck": 0, "tips": 0})]
    return World.of_rules(starts, ("ask", "listen", "tip"), turn, ["stuck"], noise=0.6)


def _last_straw() -> World:
    """Users put up with three upsells, and after that they soon leave, with a complaint."""

    def turn(s: Any, action: str) -> Branches:
        sells = action == "upsell"
        change, fed_up = {"upsells": min(s.upsells + sells, 4)}, s.upsells + sells > 3
        reward = 0.3 + sells * (0.2 + 0.3 * s.happy)
        onward = [(p, reward, change | {"happy": x}) for p, x in _flag(0.5)]
        return _may_end(onward, 0.4 if fed_up else 0.1, -2.0 * fed_up)

    starts = [(1, {"happy": 1, "upsells": 0})]
    return World.of_rules(
        starts, ("serve", "upsell"), turn, ["happy"], logging=lambda _: [0.7, 0.3], noise=0.6
    )


def _frustration() -> World:
    """Errors frustrate callers, who then hang up. The old system apologised as errors mounted."""
    moves = {"repeat": (0.4, 0.6), "rephrase": (0.3, 0.45), "apologise": (0.45, 0.1)}

    def turn(s: Any, action: str) -> Branches:
        errs, irks = moves[action]
        for (p, error), (q, irked) in product(_flag(errs + 0.05 * s.cross), _flag(irks)):
            cross = min(s.cross + irked, 4) if error else max(s.cross - (not irked), 0)
            change = {"error": error, "errors": min(s.errors + error, 3), "cross": cross}
            if s.slots == 4 and not error:
                yield p * q, 5 - 0.5 * cross, None
            else:
                onward = [(p * q, -0.1, change | {"slots": s.slots + 1 - error})]
                yield from _may_end(onward, 0.01 + 0.04 * cross)

    starts = [(p, {"error": 0, "errors": 0, "cross": x, "slots": 0}) for p, x in _flag(0.3)]
    return World.of_rules(
        starts, tuple(moves), turn, ["error"],
        logging=lambda s: [2, 2, 1 + s.errors], noise=0.2,
    )  # fmt: skip


def _spacing() -> World:
    """Twelve turns of vocabulary. New words please, but only reviewed ones count in the test."""

    def turn(s: Any, action: str) -> Branches:
        fresh = min(s.fresh + (action == "new"), 6)
        onward = [
            (
                p * q,
                {"new": 0.35, "review": 0, "game": 0.1 + 0.2 * s.bored}[action],
                {"bored": bored, "fresh": fresh - kept, "kept": s.kept + kept, "turn": s.turn + 1},
            )
            for p, kept in _flag((action == "review") * (1 - 0.6**fresh))
            for q, bored in _flag(0.15 if action == "game" else 0.3 + 0.4 * s.bored)
        ]
        return _may_end(onward, s.turn == 11, 1.2 * s.kept)

    starts = [(1, {"bored": 0, "fresh": 2, "kept": 0, "turn": 0})]
    return World.of_rules(starts, ("new", "review", "game"), turn, ["bored"], noise=0.4)


def _haggling() -> World:
    """A discount sells now, and teaches the buyer to wait. Large baskets got more of them."""

    def turn(s: Any, action: str) -> Branches:
        cut = action == "discount"
        chance = (0.06 + 0.05 * s.browsing + 0.09 * cut) * 0.85**s.spoiled
        yield chance, (2 + s.basket) * (1 - cut * (0.2 + 0.05 * s.spoiled)), None
        change = {"spoiled": min(s.spoiled + cut, 8)}
        onward = [(p * (1 - chance), 0, change | {"browsing": x}) for p, x in _flag(0.5)]
        yield from _may_end(onward, 0.05)

    def logging(s: Any) -> list[float]:
        return [chance := expit(0.6 * s.basket - 1.5), 1 - chance]

    starts = [(0.2, {"browsing": 1, "spoiled": 0, "basket": basket}) for basket in range(5)]
    return World.of_rules(
        starts, ("discount", "hold"), turn, ["browsing"],
        logging=logging, context={"basket": 1}, noise=0.1,
    )  # fmt: skip


_BUILDERS: dict[str, Callable[[], World]] = {
    build.__name__[1:].replace("_", " "): build
    for build in (
        _markov, _teaching, _patience, _expertise, _reminders, _no_trace, _long_tutor, _trust,
        _fixed_horizon, _confidence, _habit, _rare_sale, _engagement, _variety, _escalation,
        _switching, _novelty, _last_straw, _frustration, _spacing, _haggling,
    )
}  # fmt: skip
WORLDS = tuple(_BUILDERS)


@cache
def world(name: str) -> World:
    """A simulated world in which every policy's true value is known.

    Parameters
    ----------
    name : str
        One of `WORLDS`. The manual's page on calibration says what each one hides.

    Returns
    -------
    World
        Its `simulate` gives a log, and its `value` the truth.

    Examples
    --------
    >>> from dialstat import datasets
    >>> list(datasets.world("patience").simulate(100, rng=0))
    ['dialogue', 'noisy', 'action', 'reward']
    """
    return _BUILDERS[choice("name", name, *WORLDS)]()


def icu_sepsis(path: str | PathLike[str]) -> World:
    """ICU-Sepsis (Choudhary, Gupta and Thomas, RLC 2024), seen only through a patient's severity.

    Its 25 treatments are grouped into three doses of fluid. The old system gives half its weight
    to the clinicians' own choice, and half to chance, by the logged column ``usual``.

    Parameters
    ----------
    path : str or path
        That project's ``dynamics.npz``, which does not come with dialstat.

    Returns
    -------
    World
        Whose state is the quartile of the SOFA score.
    """
    with np.load(path) as file:
        n = len(file["d_0"]) - 3  # then come death, survival and an end that only loops
        moves, expert = file["tx_mat"][:n].transpose(1, 0, 2), file["expert_policy"][:n]
        start, severity = file["d_0"][:n], pd.qcut(file["sofa_scores"][:n], 4, labels=False)
    groups = np.split(np.arange(25), [5, 15])
    moves = np.array([moves[group].mean(axis=0) for group in groups])
    ending, usual = moves[..., n:].sum(axis=2), np.add.reduceat(expert, [0, 5, 15], 1).argmax(1)
    transitions = np.concatenate([moves[..., :n], ending[..., None]], axis=2)
    states = pd.DataFrame({"severity": severity, "usual": usual})
    process = Process(states, ("none", "some", "much"), transitions, start)
    process = _won_or_lost(process, moves[..., n + 1] / np.maximum(ending, 1e-300))
    return World(process, ["severity"], 1, 0.5 * np.eye(3)[usual] + 0.5 / 3, {"usual": 0})
