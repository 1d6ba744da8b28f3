"""Act with a simple model until a richer one is reliably better."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dialstat._core.arrays import Seed
from dialstat._core.checks import generator, real
from dialstat.kernels import UnboundedError
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._compare import Codings, FeatureSets, Rivals, known, named_sets
from dialstat.mdp.decisions._switcher_log import Archive
from dialstat.mdp.evaluation import TooLittleData, method_named
from dialstat.mdp.evaluation._interval import check_level
from dialstat.mdp.learning._tabular import learner_named
from dialstat.mdp.log._states import Bins, Coding
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._model import PolicyModel

FIRST_LOOK = 20  # users
# The log grows by these factors between looks and between refits, so all of them together cost a
# constant times the last.
LOOK_GROWTH = 1.5
REFIT_GROWTH = 1.05
DRAWS = 2000
_BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
_OPTIONS = ("discount", "exploration", "level", "method", "learner", "bins", "n_threads")


class ModelSwitcher:
    """Take dialogues as they arrive, act with the current model, and switch when that is safe.

    At 20 users, and whenever their number has grown by half, each set with a feature that the
    current one lacks is compared with it. The chance of ever switching to a policy that is no
    better is at most 1 - `level`, over all looks and sets together. A policy that is shown to lose
    to the logged one is never served: the switcher then goes on acting as the log did. Threads may
    share a switcher, and `dialstat.save` stores it whole.

    Parameters
    ----------
    feature_sets : dict
        Maps a name of your choice to the columns that make up the state.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    initial : hashable
        The name of the set to start with.
    exploration : float, default 0.2
        The share of turns in which `act` picks at random. Without it a richer policy never gains
        evidence where it differs.
    actions : sequence, optional
        What `act` may pick at random; by default the actions logged so far.
    level : float, default 0.95
        The confidence needed to switch.
    method, learner : str
        As for `compare`.
    bins : int or dict, optional
        How to cut numeric features, as for `fit`.
    rng : int or Generator, optional
        The seed of the exploration and of the draws.
    n_threads : int, optional
        The most threads to use. The result does not depend on it.
    **log_options
        The column names and `prior_action`, as for `Log`. Only the columns named here or in a
        feature set are kept.

    Attributes
    ----------
    current : hashable
        The name of the set in use.
    model : PolicyModel or None
        The policy that it serves; None before any dialogue, or while its own is shown to lose.

    Examples
    --------
    >>> from dialstat import datasets, mdp
    >>> sets = {"plain": ["correct"], "rich": ["correct", "repeated"]}
    >>> switcher = mdp.ModelSwitcher(sets, discount=0.98, initial="plain", rng=0)
    >>> switcher.observe(datasets.tutoring().simulate(10, rng=0))
    'plain'
    >>> switcher.act({"correct": 1, "repeated": 0}) in switcher.model.actions
    True
    """

    def __init__(
        self,
        feature_sets: FeatureSets,
        *,
        discount: float,
        initial: Hashable,
        exploration: float = 0.2,
        actions: Sequence[Hashable] | None = None,
        level: float = 0.95,
        method: str = "robust",
        learner: str = "improve",
        bins: Bins = None,
        rng: Seed = None,
        n_threads: int | None = None,
        **log_options: Any,
    ) -> None:
        check_level(level, 10**8)
        method_named(method), learner_named(learner)
        self.feature_sets = named_sets(feature_sets)
        self.current = known(initial, self.feature_sets, "initial")
        self.discount = real("discount", discount, 0, 1)
        self.exploration = real("exploration", exploration, 0, 1)
        self.level, self.method, self.learner = level, method, learner
        self.bins, self.n_threads = bins, n_threads
        self._learned: tuple[PolicyModel | None, bool] = None, False  # and whether it loses
        self._actions = [] if actions is None else list(dict.fromkeys(actions))
        self._given_actions = actions is not None
        features = [name for names in self.feature_sets.values() for name in names]
        self._archive = Archive(list(dict.fromkeys(features)), bins, log_options)
        self._rng, self._lock = generator(rng), threading.Lock()
        self._looks: list[tuple[Any, ...]] = []
        self._retired: list[Hashable] = []
        self._n_looks = self._fitted_at = 0
        self._next_look = FIRST_LOOK

    @property
    def model(self) -> PolicyModel | None:
        """The policy that it serves, if any."""
        model, loses = self._learned
        return None if loses else model

    def act(self, state: Any) -> Any:
        """The current policy's action, or a random one when exploring or in an unseen state.

        Parameters
        ----------
        state : dict
            Each feature's present value.

        Returns
        -------
        hashable
            The action to take.
        """
        (model, loses), actions = self._learned, self._actions
        if model is not None and self._rng.random() >= self.exploration:
            action = self._as_logged(model, state) if loses else model.act(state, fallback=None)
            if action is not None:
                return action
        if not actions:
            raise ValueError("no action is known yet: pass actions=, or observe a dialogue first")
        return actions[self._rng.integers(len(actions))]

    def observe(self, dialogues: Any) -> Hashable:
        """Add one or more whole dialogues. Dialogues that are refused change nothing.

        Parameters
        ----------
        dialogues : DataFrame
            Their turns, as for `Log`. Dialogue ids need only differ within one call.

        Returns
        -------
        hashable
            The name of the set now in use.
        """
        with self._lock, self._archive.adding(dialogues) as arrived:
            archive = self._archive
            due = archive.n_users >= self._next_look
            if due or archive.n_dialogues >= REFIT_GROWTH * self._fitted_at:
                self._learn(archive.log(), due)
                self._fitted_at = archive.n_dialogues
            if not self._given_actions:
                self._actions = archive.merged(self._actions, arrived.actions)
            return self.current

    @property
    def history(self) -> pd.DataFrame:
        """A row for each comparison: the gain's estimate and its lower bound at that look."""
        names = ["users", "current", "rival", "estimate", "low", "switched"]
        return pd.DataFrame(self._looks, columns=names)

    def to_dict(self) -> dict[str, Any]:
        """The fields that `dialstat.save` writes.

        Returns
        -------
        dict
            The options, the current policy, and the dialogues observed so far.
        """
        with self._lock:
            model, loses = self._learned
            return {
                "feature_sets": self.feature_sets,
                "options": {name: getattr(self, name) for name in _OPTIONS},
                "current": self.current,
                "model": model and model.to_dict(),
                "loses": loses,
                "actions": self._actions,
                "given_actions": self._given_actions,
                "generator": self._rng.bit_generator.state,
                "looks": list(self._looks),
                "retired": list(self._retired),
                "schedule": [self._n_looks, self._next_look, self._fitted_at],
                "archive": self._archive.to_dict(),
            }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a switcher, which goes on where it stopped.

        Parameters
        ----------
        fields : dict
            As `to_dict` gives them.

        Returns
        -------
        ModelSwitcher
            The rebuilt switcher.
        """
        self = cls(fields["feature_sets"], initial=fields["current"], **fields["options"])
        bits = _BIT_GENERATORS[fields["generator"]["bit_generator"]]()
        bits.state, self._rng = fields["generator"], np.random.Generator(bits)
        self._learned = fields["model"] and PolicyModel.from_dict(fields["model"]), fields["loses"]
        self._actions, self._given_actions = fields["actions"], fields["given_actions"]
        self._looks, self._retired = list(fields["looks"]), list(fields["retired"])
        self._n_looks, self._next_look, self._fitted_at = fields["schedule"]
        self._archive.restore(fields["archive"])
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        return (
            f"ModelSwitcher(current={self.current!r}, discount={self.discount:g}, "
            f"exploration={self.exploration:g}, {self._archive.n_dialogues} dialogues)"
        )

    def _as_logged(self, model: PolicyModel, state: Any) -> Any:
        """An action drawn by its share in the state; None if the log never acted there."""
        if (found := model._policy.states.find(state)) < 0 or not model._data.visits[found]:
            return None
        return model.actions[self._rng.choice(len(model.actions), p=model._data.logged[found])]

    def _adopt(self, model: PolicyModel) -> None:
        evaluator, pair = model._evaluator([None, "logged"], (), self._rng, self.n_threads)
        one_sided = max(2 * self.level - 1, self.level / 2)  # only the upper bound is asked for
        try:
            loses = evaluator.interval(self.method, one_sided, DRAWS, *pair).high < 0
        except TooLittleData:
            loses = False
        self._learned = model, loses

    def _learn(self, log: Log, look: bool) -> None:
        try:
            if look:
                return self._look(log)
            coding = Coding.of(log, self.feature_sets[self.current], self.bins)
            experience = Experience.of(log, coding, self.bins)
            self._adopt(learner_named(self.learner)(experience, self.discount))
        except UnboundedError:
            # That is the fault of all the counts together, which more dialogues may mend.
            if self._learned[0] is None:
                raise

    def _look(self, log: Log) -> None:
        # Every set stays in the union, since past actions may have depended on any of them.
        codings, learner = (
            Codings.of(log, self.feature_sets, self.bins),
            learner_named(self.learner),
        )
        compared = Rivals(log, codings, learner, self.discount, self._rng, self.n_threads)
        current, lows = self.current, {}
        rivals = [
            name
            for name, features in self.feature_sets.items()
            if name not in self._retired and set(features) - set(self.feature_sets[current])
        ]
        for rival in rivals:
            # These shares of the error add up to 1 over all looks.
            share = 4 / ((self._n_looks + 4) * (self._n_looks + 5)) / len(rivals)
            try:
                gain = compared.difference(rival, current, self.method, 0.95, DRAWS)
            except TooLittleData:
                continue
            # The tail wanted is beyond the draws, so it is extended as a normal one.
            stretch = ndtri(share * (1 - self.level)) / ndtri(0.025)
            lows[rival] = gain.estimate - stretch * (gain.estimate - gain.low), gain.estimate
        best = max(lows, key=lows.__getitem__, default=None)
        if best in lows and lows[best][0] > 0:
            self._retired.append(current)
            self.current = best
        self._looks += [
            (log.n_users, current, rival, float(estimate), float(low), rival == self.current)
            for rival, (low, estimate) in lows.items()
        ]
        self._n_looks += 1
        self._next_look = int(np.ceil(LOOK_GROWTH * log.n_users))
        self._adopt(compared.models[self.current])
