"""A policy that is a function, run on the raw values of a log's rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dialstat._core.arrays import Codes, Floats
from dialstat._core.categories import Categories, factorize, factorize_integers
from dialstat.mdp.log._states import Coding, Feature, States
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._supplied import chances_of, summing_to_one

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
        """The function gets the `columns`, and any other that it turns out to read."""
        try:
            return cls._run(function, log, columns)
        except KeyError as error:
            name = next(iter(error.args), None)
            if not isinstance(name, Hashable) or name in columns or name not in log.frame:
                raise
        return cls.of(function, log, [*columns, name])

    @classmethod
    def _run(cls, function: Callable[[Any], Any], log: Log, columns: list[Hashable]) -> Self:
        case, coded = np.zeros(len(log._row), np.int32), []
        for name in columns:
            codes, values = factorize(log._feature(name, "policy"))
            coded.append((codes[log._row], np.array([*values.tolist(), None], dtype=object)))
            case = factorize_integers(case * np.int64(len(values) + 1) + coded[-1][0] + 1)[0]
        example = np.empty(case.max() + 1, np.intp)
        example[case] = np.arange(len(case))
        table = [values[codes[example]] for codes, values in coded]
        numbers: dict[Any, int] = {None: 0}
        made = []
        for state in zip(*table, strict=True) if table else [()]:
            choice = function(dict(zip(columns, state, strict=True)))
            choice = frozenset(choice.items()) if hasattr(choice, "items") else choice
            made.append(numbers.setdefault(choice, len(numbers)))
        actions, of_row = Categories(log.actions), np.zeros(len(log.frame), np.int32)
        choices = [chances_of(dict(c) if type(c) is frozenset else c, actions) for c in numbers]
        of_row[log._row] = np.take(made, case)
        return cls(columns, np.array(choices), of_row, log._row)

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
