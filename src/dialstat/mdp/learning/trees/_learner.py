"""From a log to a tree: its scores, its depth, and how far the log flatters it."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import count as numbering
from typing import Any

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats, Seed
from dialstat._core.checks import count, generator, limit_cells
from dialstat._core.inference import norm
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import Evaluator, TooLittleData
from dialstat.mdp.evaluation._folds import N_FOLDS, doubt_of, folds_of
from dialstat.mdp.learning.trees._allowed import Allowed
from dialstat.mdp.learning.trees._bins import binned_column, binned_memories, coarse_states
from dialstat.mdp.learning.trees._scores import ActionScores
from dialstat.mdp.learning.trees._search import CLEAR, Actions, Grown, Search
from dialstat.mdp.log._chains import at_steps, pooled_values, sums
from dialstat.mdp.log._states import Coding, Feature, Features, States, log_features
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._model import PolicyModel
from dialstat.mdp.policy._tabular import HeldOut, Policy
from dialstat.mdp.policy._tree import Branch, Leaf, Node, Tree, tested_columns

MAX_DEPTH, MAX_FEATURES, MAX_ACTIONS = 6, 1000, 256
LEAST_USERS = 2 * N_FOLDS
ROUNDS, STEP = 2, 0.4  # of conservative policy iteration


def policy_tree(
    log: Log,
    features: Features,
    *,
    discount: float,
    max_depth: int = 3,
    memory: bool = True,
    allowed: Any = None,
    rng: Seed = None,
    n_threads: int | None = None,
) -> PolicyModel:
    """Learn a policy that reads as a few lines of if and else, from columns as they are.

    Two levels are searched exactly, and the depth is chosen on held-out users. Where each logged
    dialogue kept one action, the tree chooses at the first turn and keeps to that.

    Parameters
    ----------
    log : Log
        The dialogues.
    features : column names
        Up to 1,000 columns of numbers or categories, with or without missing values. All must have
        been known before the action.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    max_depth : int, default 3
        The most tests on the way to an action, up to 6.
    memory : bool, default True
        Also test the dialogue's own past: the turns so far, the last action, its run, and the uses
        of each of the eight commonest actions.
    allowed : list, callable, dict or DataFrame, optional
        The actions that the policy may take, as for `improve`. A function gets raw values. A leaf
        takes only an action that is allowed in every logged turn that falls in it.
    rng : int or Generator, optional
        The tree does not depend on it: the folds are dealt by what each user did.
    n_threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    PolicyModel
        Print it to see the rule. Its intervals allow for its having been learned from this log.

    References
    ----------
    Athey and Wager, "Policy learning with observational data", Econometrica 89, 2021.

    Kakade and Langford, "Approximately optimal approximate reinforcement learning", ICML, 2002.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"wait": np.arange(400) // 40, "action": ["hold", "call back"] * 200})
    >>> frame["reward"] = 1.0 * ((frame["wait"] > 6) == (frame["action"] == "call back"))
    >>> print(mdp.policy_tree(mdp.Log(frame, dialogue=None), ["wait"], discount=1).rule)
    if wait <= 6:
        'hold'
    else:
        'call back'
    """
    generator(rng)
    names = log_features(log, features, "features")
    max_depth = count("max_depth", max_depth, 0, MAX_DEPTH)
    _check_sizes(log, names)
    log = log._with_context(names)
    allowed = Allowed(allowed, log, names)
    barred, rows = allowed.barred, log._row[log._decisions]
    columns = (log._feature(name, "features").iloc[rows] for name in names)
    inputs = [binned for column in columns for binned in binned_column(column, allowed)]
    experience = Experience.of(log, coarse_states(log, inputs))
    discount = experience.checked_discount(discount)
    data = Evaluator.of(experience, discount, None, n_threads).nuisances.decisions
    inputs += binned_memories(data) if memory else []

    scores, fold = ActionScores(experience, data, discount), folds_of(data)[0].take(data.users)
    search = Search(inputs, scores.immediate, barred, n_threads)
    if data.longest > 1:
        search = _looking_ahead(search, scores, data, fold, max_depth)
    search = _within_the_log(search, experience)
    grown, held_out = search.cross_validated(fold, max_depth)
    chosen = search.actions(grown, search.rows)
    if barred is not None and barred[search.rows, chosen].any():
        raise ValueError(
            f"allowed: no tree of depth {max_depth} on these features keeps to it. Raise "
            "max_depth, or add the columns that it goes by to the features"
        )

    unbiased = scores.immediate + scores.later
    optimism = (unbiased[search.rows, chosen] - unbiased[search.rows, held_out]).sum()
    root, keeps_action = _node(grown, numbering()), experience.data.has_arms
    tree = Tree(root, tested_columns(root, names), log.actions, log._roles, keeps_action)
    optimism = float(optimism / log.n_dialogues)
    return _model(tree, log, discount, allowed.at_steps, search, held_out, optimism)


def _check_sizes(log: Log, names: list[Hashable]) -> None:
    if len(names) > MAX_FEATURES or len(log.actions) > MAX_ACTIONS:
        raise ValueError(
            f"a tree takes at most {MAX_FEATURES:,} features and {MAX_ACTIONS} actions, but got "
            f"{len(names):,} and {len(log.actions):,}"
        )
    limit_cells("the actions' scores", log.n_transitions * len(log.actions))
    if log.n_users < LEAST_USERS:
        raise TooLittleData(
            f"a tree needs at least {LEAST_USERS} users (dialogues, if there is no user column) to "
            f"choose its depth, but the log has {log.n_users}"
        )


def _looking_ahead(
    search: Search, scores: ActionScores, data: Transitions, fold: Codes, max_depth: int
) -> Search:
    """With scores for what follows an action too, first as logged and then partly by the tree."""
    rest = scores.later - scores.later_by_state
    logged = scores.immediate + scores.later_by_state
    logged += rest * _trust(
        replace(search, scores=rest - rest.mean(axis=0), barred=None), data, fold
    )
    search, ratios = replace(search, scores=logged), np.ones(len(fold))
    for _ in range(ROUNDS):
        chosen = search.actions(search.trees(search.rows, max_depth)[-1], search.rows)
        ratios += STEP * (scores.ratios(chosen) - ratios)
        search = replace(search, scores=logged + scores.change(ratios))
    return search


def _trust(search: Search, data: Transitions, fold: Codes) -> float:
    """James and Stein's factor, by how clearly trees on these scores gain on held-out users."""
    scores, held_out = search.scores, search.held_out(fold, 2)[2]
    gains = sums(data.users, scores[search.rows, held_out] - scores.mean(axis=1))
    return 1 - (CLEAR / max(gains.sum() / (norm(gains) or 1), CLEAR)) ** 2


def _within_the_log(search: Search, experience: Experience) -> Search:
    """An action that had no chance is unknown, so it scores as a clearly bad one."""
    data, impossible = experience.data.decisions, experience.logging.models[0].impossible
    unknown = (data.counts == 0)[data.steps.state] | (False if impossible is None else impossible)
    if not unknown.any():
        return search
    return replace(search, scores=search.scores - unknown * search.scores.std())


def _node(grown: Grown, numbers: Iterator[int]) -> Node:
    if isinstance(grown, int):
        return Leaf(next(numbers), grown)
    test, passes = grown.split.input.test(grown.split.inside)
    sides = (grown.inside, grown.outside) if passes else (grown.outside, grown.inside)
    return Branch(test, *(_node(side, numbers) for side in sides))


def _model(
    tree: Tree,
    log: Log,
    discount: float,
    permitted: Flags,
    search: Search,
    held_out: Actions,
    optimism: float,
) -> PolicyModel:
    """The leaves are its states, and all the features are context."""
    feature = Feature("tree's rule" if "rule" in log.frame else "rule", tree.conditions())
    leaves = np.arange(len(feature.values), dtype=np.int32)[:, None]
    coding = Coding(States((feature,), leaves), tree.leaves_in(log))
    experience, chosen = Experience.of(log, coding), tree.leaf_actions
    data, steps = experience.data, experience.data.steps
    eligible = data.counts > 0
    if not permitted.all():
        np.logical_and.at(eligible, steps.state, permitted)
    follows = chosen[:, None] == np.arange(len(log.actions))
    with coding.states.naming_loops():
        values = pooled_values(data, at_steps(steps, follows), discount)
    doubt = _doubt(search.scores, data.decisions, chosen, eligible, held_out)
    agrees = held_out == data.decisions.steps.action
    agrees = agrees[np.cumsum(data.turns == 0) - 1] if data.has_arms else agrees
    policy = Policy(
        coding.states, log.actions, kernels.Solution(chosen, values), discount, eligible | follows,
        tree=tree, held_out=HeldOut(agrees, doubt, optimism),
    )  # fmt: skip
    return PolicyModel(policy, experience)


def _doubt(
    scores: Floats, data: Transitions, chosen: Codes, eligible: Flags, held_out: Actions
) -> Floats:
    """For each leaf: by its action's lead, or by how often the folds' trees take another."""
    leaf, n = data.steps.state, len(chosen)
    leads = scores[np.arange(len(leaf)), chosen[leaf], None] - scores
    leads /= abs(leads).max() or 1
    totals, squares = (np.transpose([sums(leaf, x, n) for x in y.T]) for y in (leads, leads**2))
    rival = eligible & (squares > 0)
    gaps = np.where(rival, totals / np.sqrt(squares + 1e-300), np.inf).min(axis=1)
    disputed = sums(leaf, held_out != chosen[leaf], n) / np.maximum(data.visits, 1)
    return np.maximum(doubt_of(gaps * np.sqrt(data.independence)), np.minimum(2 * disputed, 1))
