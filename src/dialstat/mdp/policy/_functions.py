"""A user's function, or another log's policy, run on the raw values of a log's rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dialstat._core.arrays import Codes, Floats
from dialstat._core.categories import Categories, factorize, factorize_integers
from dialstat.mdp.log._states import Coding, Feature, States
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._supplied import chances_of, summing_to_one
from dialstat.mdp.policy._tree import Tree

MOST_CHOICES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """The distinct `choices` that a function makes, and which it makes in each row of the frame.

    Attributes
    ----------
    columns : those that it was given
    choices : (choices, A) probabilities. The first is to take no action
    acted : the rows in which an action was logged, which are all that it was run on
    """

    columns: list[Hashable]
    choices: Floats
    of_row: Codes
    acted: Codes

    @classmethod
    def of(cls, function: Callable[[Any], Any], log: Log, columns: list[Hashable]) -> Self:
        def hashable(state: dict[Hashable, Any]) -> Hashable:
            choice = function(state)
            return frozenset(choice.items()) if hasattr(choice, "items") else choice

        columns, distinct, of_step = answers(hashable, log, columns, "policy")
        actions, of_row = Categories(log.actions), np.zeros(len(log.frame), np.int32)
        choices = [chances_of(dict(c) if type(c) is frozenset else c, actions) for c in distinct]
        of_row[log._row] = of_step
        return cls(columns, np.array(choices), of_row, log._row)

    @classmethod
    def of_tree(cls, tree: Tree, log: Log) -> Self:
        """Each leaf is a choice of its own, as its states are in the tree's own log."""
        known, taken = Categories(log.actions), tree.actions.take(tree.leaf_actions)
        choices = [chances_of(choice, known) for choice in [None, *taken]]
        return cls(tree.columns, np.array(choices), tree.leaves_in(log) + 1, log._row)

    def refining(self, coding: Coding) -> Coding:
        """The states, split wherever the rule makes several choices in one."""
        made = self._by_state(coding).take(coding.of_row)
        if (made[self.acted] == self.of_row[self.acted]).all():
            return coding
        if len(self.choices) > MOST_CHOICES:
            raise ValueError(
                f"policy makes {len(self.choices):,} distinct choices, and the limit is "
                f"{MOST_CHOICES:,}: round its probabilities"
            )
        made[self.acted] = self.of_row[self.acted]
        codes = np.arange(len(self.choices), dtype=np.int32)
        return coding.joined(Coding(States((Feature(self, codes.tolist()),), codes[:, None]), made))

    def __repr__(self) -> str:
        return "the rule's choice"

    def matrix(self, coding: Coding) -> Floats:
        """(S, A) on states that it does not split."""
        return summing_to_one(self.choices[self._by_state(coding)], coding.states)

    def _by_state(self, coding: Coding) -> Codes:
        made = np.zeros(len(coding.states), np.int32)
        made[coding.of_row[self.acted]] = self.of_row[self.acted]
        return made


def answers(
    function: Callable[[Any], Hashable], log: Log, columns: list[Hashable], argument: str
) -> tuple[list[Hashable], list[Any], Codes]:
    """The columns that a function got, its distinct answers after None, and each step's answer.

    It gets the `columns`, and any other that it turns out to read.
    """
    case, coded = np.zeros(len(log._row), np.int32), []
    for name in columns:
        codes, values = factorize(log._feature(name, argument))
        coded.append((codes[log._row], np.array([*values.tolist(), None], dtype=object)))
        case = factorize_integers(case * np.int64(len(values) + 1) + coded[-1][0] + 1)[0]
    example = np.empty(case.max() + 1, np.intp)
    example[case] = np.arange(len(case))
    table = [values[codes[example]] for codes, values in coded]
    numbers: dict[Any, int] = {None: 0}
    try:
        made = [
            numbers.setdefault(function(dict(zip(columns, state, strict=True))), len(numbers))
            for state in (zip(*table, strict=True) if table else [()])
        ]
    except KeyError as error:
        name = next(iter(error.args), None)
        if not isinstance(name, Hashable) or name in columns or name not in log.frame:
            raise
        return answers(function, log, [*columns, name], argument)
    return columns, list(numbers), np.array(made, np.int32).take(case)
