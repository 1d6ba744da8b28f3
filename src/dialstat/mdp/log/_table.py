"""A table of turns, read once into trajectories."""

from collections.abc import Hashable, Iterable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.checks import choice
from dialstat._core.columns import column, refuse
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import feature_kind
from dialstat._core.names import PERSON, PERSON_ID, is_named
from dialstat._core.order import time_order
from dialstat._core.people import find_people
from dialstat._core.tables import as_frame, by_id
from dialstat.kernels import TabularMDP
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log import _design
from dialstat.mdp.log._columns import (
    ALL_ROWS,
    Roles,
    Rows,
    beginnings,
    bounded_numbers,
    column_names,
    dialogue_codes,
    ended_flags,
    filled_codes,
    first_steps,
    repeats_an_outcome,
)

END = np.int32(TabularMDP.END)
MAX_TURNS = 200_000_000
MAX_ACTIONS = 10_000
LEAST_PROPENSITY = 1e-12
_PER_STEP = (
    "_row",
    "_next_row",
    "_paid_row",
    "_action",
    "_reward",
    "_turn",
    "_cut_off",
    "_propensity",
    "_dialogue",
)


class Log:
    """Dialogues, one row a turn: the state, the action taken in it, and the reward that followed.

    A dialogue ends after its last row. Dialogues may be interleaved. Any other column can serve
    as a state feature.

    Parameters
    ----------
    frame : DataFrame
        The turns, in a table of pandas, Polars or PyArrow.
    dialogue : column name or None, default "dialogue"
        The dialogue's id. With None, each row is a dialogue of its own.
    action : column name, default "action"
        What the system did.
    reward : column name, default "reward"
        The number that it earned in that turn.
    outcome : column name, Series by dialogue or False, optional
        One result for each dialogue, given in any or all of its rows. It is paid once, at the end,
        and `reward` may then be absent. False says that a reward which is the same in every row of
        its dialogue is no such result, but is earned in each turn.
    user : column name or False, optional
        Who spoke, where people have several dialogues. By default it is found, as a column such as
        ``user_id`` or ``customer`` that is the same within each dialogue. False says there is none.
    order : column name or False, optional
        The turn number or time. By default the rows keep their order, unless a column such as
        ``turn`` or ``timestamp`` falls within dialogues. With False they always do.
    ended : column name, optional
        Says, in a dialogue's last row, whether it really finished. If not, that row's reward
        counts, and what would have followed is unknown.
    propensity : column name, optional
        The probability that the logged action had. Without it, that is estimated.
    context : column names, optional
        Columns that were known before the action, so that the old system may have gone by them.
        ``[]`` says that there are none. If not given, intervals allow for any other column's being
        either a cause or a consequence of the action.
    assigned : {"turn", "dialogue", "user"}, optional
        What was given an action: each turn, or each dialogue or user for good, as in an A/B test.
        By default, the largest of these that always keeps one action.
    prior_action : bool, default False
        A row instead holds the action and reward that led to its state, and the last row's state
        is the end.

    Attributes
    ----------
    frame : DataFrame
        The table, in pandas.
    actions : Index
        The distinct logged actions.
    user : column name or None
        The column that names the users, given or found.
    assigned : str
        The unit of assignment, given or found.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"dialogue": [1, 1, 2], "action": list("aba"), "reward": [0, 1, 0]})
    >>> mdp.Log(frame)
    Log(3 transitions, 2 dialogues, 2 users, 2 actions; assigned by turn)
    """

    def __init__(
        self,
        frame: Any,
        *,
        dialogue: Hashable | None = "dialogue",
        action: Hashable = "action",
        reward: Hashable = "reward",
        outcome: Any = None,
        user: Hashable | None = None,
        order: Hashable | None = None,
        ended: Hashable | None = None,
        propensity: Hashable | None = None,
        context: str | Iterable[Hashable] | None = None,
        assigned: str | None = None,
        prior_action: bool = False,
    ) -> None:
        self.frame = frame = as_frame(frame, keep=True)
        if not 0 < len(frame) <= MAX_TURNS:
            raise ValueError(f"frame must have 1 to {MAX_TURNS:,} rows, but has {len(frame):,}")
        dialogues, self._ids = dialogue_codes(frame, dialogue)
        by_turn, outcome = outcome is False, None if outcome is False else outcome
        named_outcome = isinstance(outcome, Hashable)
        results = [propensity, outcome if named_outcome else None]
        roles = [dialogue, action, reward, ended, *results]
        self._order, sorted_rows = time_order(frame, dialogues, order, taken=roles)
        self._roles = Roles(dialogue, action, order, prior_action)
        in_order: Rows = ALL_ROWS if sorted_rows is None else sorted_rows
        rows, owners = np.arange(len(frame), dtype=np.int32)[in_order], dialogues[in_order]
        first = beginnings(owners)
        last = np.append(first[1:], True)
        self._rows, self._owners = rows, owners
        starts = ALL_ROWS if dialogue is None else np.flatnonzero(first)
        self._first_row, self._first_dialogue = rows[starts], owners[starts]
        finishes = last.copy()
        if ended is not None:
            finishes[last] = ended_flags(column(frame, ended, "ended").iloc[rows[last]])

        actions = column(frame, action, "action")
        unpaid = outcome is not None and (
            (reward == "reward" and reward not in frame) or (named_outcome and outcome == reward)
        )
        rewards = pd.Series(0.0, frame.index) if unpaid else column(frame, reward, "reward")
        following = np.append(rows[1:], END)
        cut_off = last & ~finishes
        steps: Rows
        if prior_action:
            steps, ends = ~last, np.roll(finishes, -1)
            acted: Rows = following[steps]
        elif cut_off.any():  # such a row may hold a state alone
            filled = actions.notna().to_numpy() & rewards.notna().to_numpy()
            steps, ends = ~cut_off | filled[in_order], last
            acted = rows[steps]
        else:
            steps, ends, acted = ALL_ROWS, last, in_order
        np.putmask(following, ends, END)
        self._row, self._next_row, self._cut_off = rows[steps], following[steps], cut_off[steps]
        if not len(self._row):
            raise ValueError("frame holds no transitions: no dialogue has a turn that leads on")
        self._dialogue, self._paid_row = owners[steps], acted if prior_action else self._row
        self._turn = groups.turns(first if steps is ALL_ROWS else beginnings(self._dialogue))

        self._action, self.actions = filled_codes(actions, "action", acted)
        if len(self.actions) > MAX_ACTIONS:
            raise ValueError(
                f"action: column {action!r} has {len(self.actions):,} distinct values; "
                f"the limit is {MAX_ACTIONS:,}"
            )
        self._reward = bounded_numbers(
            rewards, acted, "reward", "needs a finite number (0 for no reward)"
        )
        self._has_outcome = outcome is not None
        self._result_name = (outcome if named_outcome else "outcome") if unpaid else reward
        if outcome is not None:
            paid = self._ends
            self._reward[paid] += self._outcomes(outcome, dialogues, self._dialogue[paid])
        elif not by_turn and repeats_an_outcome(self._reward, self._turn):
            raise OptionError(
                f"column {reward!r} is the same in every row of a dialogue, so long dialogues "
                "would earn more. If it is the dialogue's result, give ",
                Option("outcome", reward),
                ". If it is earned in each turn, give ",
                Option("outcome", False),
            )
        self._propensity = None
        if propensity is not None:
            problem = "needs the logged action's probability, above 0 and at most 1,"
            chances = column(frame, propensity, "propensity")
            self._propensity = bounded_numbers(
                chances, acted, "propensity", problem, LEAST_PROPENSITY, 1
            )

        self._context = [] if context is None else column_names(context, "context")
        taken = [*roles, *(x for x in self._context if not is_named(x, PERSON, PERSON_ID))]
        self.user, self._first_user = find_people(frame, dialogues, user, taken=taken)
        self._user = self._dialogue if self.user is None else self._first_user[self._dialogue]
        self.assigned = self._unit(assigned)
        self._results = [] if prior_action else [action, reward, *results]
        self._others = [x for x in frame.columns if x not in [*roles, self.user, self._order]]
        self._named = self._context
        for name in self._context:
            self._feature(name, "context")
        self._unnamed = self._others if context is None else []
        if prior_action:  # all that a row holds came before the next action
            self._context, self._unnamed = self._context + self._unnamed, []

    @property
    def n_transitions(self) -> int:
        """The number of turns in which an action was taken."""
        return len(self._row)

    @property
    def n_dialogues(self) -> int:
        """The number of dialogues."""
        return len(self._first_row)

    @property
    def n_users(self) -> int:
        """The number of users. Without a user column, each dialogue is its own user."""
        return int(self._first_user.max()) + 1

    @property
    def features(self) -> list[Hashable]:
        """The columns of numbers or categories with no other role, whenever they were known."""
        dialogues = np.empty(len(self.frame), np.int32)
        dialogues[self._rows] = self._owners
        kinds = {x: feature_kind(self._feature(x, "features"), dialogues) for x in self._others}
        return [name for name, kind in kinds.items() if kind in ("number", "category")]

    @property
    def drift(self) -> str | None:
        """What the actions' shares drifted along, such as a time column; None if they did not."""
        return self._drift.name if self._drift else None

    @property
    def design(self) -> str:
        """How the actions were assigned, in words."""
        drift = f", in shares that drift with {self.drift}" if self._drift else ""
        return f"assigned by {self.assigned}{drift}"

    def __repr__(self) -> str:
        return (
            f"Log({self.n_transitions} transitions, {self.n_dialogues} dialogues, "
            f"{self.n_users} users, {len(self.actions)} actions; {self.design})"
        )

    @property
    def _decisions(self) -> Rows:
        """The steps at which an action was assigned."""
        return ALL_ROWS if self.assigned == "turn" else first_steps(self._turn)

    @property
    def _ends(self) -> Flags:
        """The steps that really finished a dialogue."""
        return (self._next_row == END) & ~self._cut_off

    def _unit(self, assigned: str | None) -> str:
        if assigned is None:
            if not self._turn.any() and (self._next_row != END).any():
                return "turn"  # lone steps out of longer dialogues
            return _design.unit_of_assignment(self._action, self._turn, self._user)
        if choice("assigned", assigned, *_design.UNITS) != "turn":
            switches = _design.switches(self._action, self._turn, self._user)[assigned]
            if switches.any():
                name = self._ids[self._dialogue[switches.argmax()]]
                whose = "the user of " * (assigned == "user")
                raise OptionError(
                    f"{whose}dialogue {name} has several actions, so leave out ",
                    Option("assigned", assigned),
                    ". Or put the arm that was assigned in the action column",
                )
        return assigned

    @cached_property
    def _time_columns(self) -> list[Hashable]:
        names = dict.fromkeys([*self._context, *self._others])
        return [name for name in names if _design.is_time(column(self.frame, name, "context"))]

    @cached_property
    def _drift(self) -> _design.Clock | None:
        """The first clock along which the shares drift."""
        decisions = self._decisions
        units, firsts = _design.in_order_of_arrival(self._units[decisions])
        actions, rows = self._action[decisions], self._row[decisions][firsts]
        times = [self._order] * (self._order is not None) + self._time_columns
        for clock in _design.clocks(self.frame, times, self._others, rows):
            if _design.drifts(actions, units, clock.times[rows]):
                return None if clock.column is None and self._sorted() else clock
        return None

    @property
    def _units(self) -> Codes:
        """Each step's user if users were assigned, and else its dialogue."""
        return self._user if self.assigned == "user" else self._dialogue

    def _sorted(self) -> bool:
        """Whether the units stand in the order of their actions or results, and so not of time."""
        units, firsts = _design.in_order_of_arrival(self._units)
        place, rows = np.argsort(self._row[firsts]), np.sort(self._row[firsts])
        columns: list[Any] = [self._action[firsts][place], np.bincount(units, self._reward)[place]]
        for name in self._others:
            values = column(self.frame, name, "context").iloc[rows]
            if values.dtype.kind in "bf" or (values.dtype.kind in "iu" and not values.is_unique):
                columns.append(values.to_numpy(float, na_value=np.nan))
        return _design.sorted_by_any(columns)

    def _feature(self, name: Hashable, argument: str) -> pd.Series:
        if name is not None and name in self._results:
            raise ValueError(f"{argument}: {name!r} is not known until the action is taken")
        return column(self.frame, name, argument)

    def _result(self, name: Hashable, argument: str) -> pd.Series:
        """A column's value beside each step's reward."""
        return column(self.frame, name, argument).iloc[self._paid_row]

    def _outcomes(self, outcome: Any, dialogues: Codes, wanted: Codes) -> Floats:
        if isinstance(outcome, Hashable):
            values = column(self.frame, outcome, "outcome")
        else:
            values, dialogues = (
                by_id(outcome, self._ids, "outcome", spare=True),
                np.arange(len(self._ids), dtype=np.int32),
            )
        given = np.flatnonzero(values.notna())
        numbers = bounded_numbers(values, given, "outcome", "needs a finite number")
        found = np.full(len(self._ids), np.nan)
        found[dialogues[given]] = numbers
        problem = "gives a dialogue two different results"
        refuse(found[dialogues[given]] != numbers, values.iloc[given], "outcome", problem)
        if (absent := np.isnan(found[wanted])).any():
            raise ValueError(f"outcome: dialogue {self._ids[wanted[absent.argmax()]]} has none")
        return found[wanted]

    def _arrivals(self) -> Indices:
        """Users in the order of their first rows."""
        return pd.unique(self._first_user[np.argsort(self._first_row)])

    def _of_users(self, users: Indices) -> Self:
        return self._of_dialogues(np.isin(self._first_user, users))

    def _of_dialogues(self, chosen: Flags) -> Self:
        """These of its dialogues alone. The frame stays whole, so rows keep their numbers."""
        kept = np.zeros(len(self._ids), dtype=bool)
        kept[self._first_dialogue[chosen]] = True
        renamed = np.cumsum(np.bincount(self._first_user, chosen) > 0, dtype=np.int32) - 1
        part, steps = copy(self), kept[self._dialogue]
        vars(part).pop("_drift", None)
        for name in _PER_STEP:
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[steps])
        part._user, part._first_user = renamed[self._user[steps]], renamed[self._first_user[chosen]]
        part._first_row, part._first_dialogue = (
            self._first_row[chosen],
            self._first_dialogue[chosen],
        )
        return part

    def _with_results(self, names: list[Hashable], argument: str) -> Self:
        """Columns offered as results came after the action."""
        if both := [name for name in names if name in self._named]:
            raise ValueError(f"{argument}: {both[0]!r} is context, which no action can change")
        later = copy(self)
        later._results = [*self._results, *names]
        later._context, later._unnamed = (
            [name for name in known if name not in names]
            for known in (self._context, self._unnamed)
        )
        return later

    def _with_context(self, names: Iterable[Hashable]) -> Self:
        """Columns offered as state features were known before the action."""
        known = copy(self)
        known._context = list(dict.fromkeys([*self._context, *names]))
        known._unnamed = [name for name in self._unnamed if name not in known._context]
        return known
