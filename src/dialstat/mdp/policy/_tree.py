"""A policy as a few nested tests, of raw columns and of the dialogue's memory."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes, Flags
from dialstat._core.categories import Categories
from dialstat._core.columns import as_number, as_numbers, column
from dialstat._core.formatting import printable
from dialstat._core.order import time_order
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._columns import Roles, beginnings, filled_codes
from dialstat.mdp.log._states import named_values
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._memory import LAST_ACTION, NO_ACTION, RUN, Memory
from dialstat.mdp.policy._supplied import action_code


@dataclass(frozen=True, eq=False)
class Test:
    """Whether a column, or a `Memory`, is at most a `threshold` or is one of some `values`.

    None among the values stands for a missing one. Whatever the test does not name fails it.
    """

    source: Hashable
    threshold: float | None
    values: list[Any]

    @cached_property
    def _categories(self) -> Categories:
        return Categories(self.values)

    def passes(self, value: Any) -> bool:
        if self.threshold is None:
            return self._categories.code(value) >= 0
        number = as_number(value, self.source)
        return number <= self.threshold or (number != number and bool(self.values))

    def flags(self, values: pd.Series) -> Flags:
        if self.threshold is None:
            return self._categories.codes(values) >= 0
        numbers = as_numbers(values, "frame")
        return (numbers <= self.threshold) | (np.isnan(numbers) & bool(self.values))

    def described(self, actions: pd.Index, passed: bool = True) -> str:
        name, values, missing = self.source, self.values, "missing"
        if isinstance(name, Memory):
            if name.kind == LAST_ACTION:
                values = [None if x == NO_ACTION else actions.tolist()[x] for x in values]
            name, missing = name.described(actions), "none"
        shown = [missing if value is None else repr(value) for value in values]
        if self.threshold is not None and self.threshold > -np.inf:
            bound = f"{name} {'<=' if passed else '>'} {self.threshold!r}".removesuffix(".0")
            return printable(bound + " or is missing" * (passed and bool(values)))
        if len(shown) == 1:
            return printable(f"{name} is {'not ' * (not passed)}{shown[0]}")
        return printable(f"{name} {'not ' * (not passed)}in [{', '.join(shown)}]")


@dataclass(frozen=True, eq=False)
class Branch:
    test: Test
    passed: "Node"
    failed: "Node"


@dataclass(frozen=True, eq=False)
class Leaf:
    """Leaves are numbered from 0, in the order in which they are printed."""

    number: int
    action: int


Node: TypeAlias = Branch | Leaf


def tested_columns(root: Node, features: list[Hashable]) -> list[Hashable]:
    tested = _sources(root)
    return [name for name in features if name in tested]


def _sources(node: Node) -> dict[Hashable, None]:
    if isinstance(node, Leaf):
        return {}
    return {node.test.source: None} | _sources(node.passed) | _sources(node.failed)


@dataclass(frozen=True, eq=False)
class Tree:
    """`roles` are its log's. With `keeps_action`, it chooses once for a whole dialogue."""

    root: Node
    columns: list[Hashable]
    actions: pd.Index
    roles: Roles
    keeps_action: bool

    @cached_property
    def memories(self) -> list[Memory]:
        return [source for source in _sources(self.root) if isinstance(source, Memory)]

    @cached_property
    def leaf_actions(self) -> Codes:
        return np.array([leaf.action for leaf, _ in self.paths()], np.int32)

    @cached_property
    def limits(self) -> tuple[tuple[Memory, int], ...]:
        """Each memory, with the value from which no test tells it from a greater one."""
        found: dict[Memory, int] = {}
        for _, path in self.paths():
            for test, _ in path:
                if isinstance(memory := test.source, Memory):
                    most = len(self.actions) if test.threshold is None else int(test.threshold) + 1
                    found[memory] = max(found.get(memory, 0), most)
        if self.keeps_action or Memory(RUN) in found:
            found[Memory(LAST_ACTION)] = len(self.actions)
        return tuple(found.items())

    def leaf(self, state: Any, history: list[int]) -> Leaf:
        record = dict(
            zip(
                self.columns, named_values(state, self.columns) if self.columns else (), strict=True
            )
        )
        node = self.root
        while isinstance(node, Branch):
            source = node.test.source
            value = source.after(history) if isinstance(source, Memory) else record[source]
            node = node.passed if node.test.passes(value) else node.failed
        return node

    def leaves_in(self, log: Log) -> Codes:
        """The leaf of each row of a log's frame."""
        action = np.full(len(log.frame), NO_ACTION, np.int32)
        if self.memories:
            action[log._row] = self._codes(log.actions).take(log._action)
        return self._leaves(
            partial(log._feature, argument="policy"), log._rows, log._owners, action
        )

    def leaves_of(self, frame: pd.DataFrame) -> Codes:
        """The same for a table that needs no rewards, nor a last action."""
        roles, named = self.roles, partial(column, frame, argument="frame")
        lacking = [
            x for x in (roles.dialogue, roles.action) if x not in [*frame, *frame.index.names]
        ]
        if self.memories and lacking:
            raise ValueError(
                "frame: the tree goes by each dialogue's earlier actions, so it also needs the "
                f"log's columns {lacking}. For a tree that does not, learn with memory=False"
            )
        rows = owners = np.arange(len(frame), dtype=np.int32)
        action = np.full(len(frame), NO_ACTION, np.int32)
        if len(frame) and (self.memories or (self.keeps_action and roles.dialogue in frame)):
            dialogues = filled_codes(named(roles.dialogue), "frame")[0]
            ordered = time_order(frame, dialogues, roles.order, taken=roles[:2])[1]
            rows = rows if ordered is None else ordered.astype(np.int32)
            owners = dialogues[rows]
            if self.memories:
                goes_on = np.flatnonzero(owners[1:] == owners[:-1])
                logged = named(roles.action).iloc[rows[goes_on + roles.prior_action]]
                codes, distinct = filled_codes(logged, "frame")
                action[rows[goes_on]] = self._codes(distinct).take(codes)
        return self._leaves(named, rows, owners, action) if len(frame) else rows

    def _codes(self, actions: pd.Index) -> Codes:
        known = Categories(self.actions)
        return np.array([action_code(x, known, "the history has") for x in actions], np.int32)

    def _leaves(
        self, named: Callable[[Hashable], pd.Series], rows: Codes, owners: Codes, action: Codes
    ) -> Codes:
        """`rows` are one dialogue after another, with their `owners`."""
        turn = groups.turns(beginnings(owners))
        values = {name: named(name).iloc[rows] for name in self.columns}
        values |= {x: pd.Series(x.before_each(action[rows], turn)) for x in self.memories}

        def numbers(node: Node) -> Any:
            if isinstance(node, Leaf):
                return np.int32(node.number)
            passed = node.test.flags(values[node.test.source])
            return np.where(passed, numbers(node.passed), numbers(node.failed))

        found = numbers(self.root) + np.zeros(len(turn), np.int32)
        by_row = np.empty_like(found)
        by_row[rows] = found.take(np.arange(len(turn)) - turn) if self.keeps_action else found
        return by_row

    def paths(self) -> Iterator[tuple[Leaf, list[tuple[Test, bool]]]]:
        """Each leaf, with the tests above it and whether it passed them."""
        waiting: list[tuple[Node, list[tuple[Test, bool]]]] = [(self.root, [])]
        while waiting:
            node, path = waiting.pop()
            if isinstance(node, Leaf):
                yield node, path
            else:
                waiting.append((node.failed, [*path, (node.test, False)]))
                waiting.append((node.passed, [*path, (node.test, True)]))

    def conditions(self) -> list[str]:
        """What leads to each leaf, in words."""
        return [
            " and ".join(test.described(self.actions, passed) for test, passed in path) or "always"
            for _, path in self.paths()
        ]

    def __str__(self) -> str:
        def lines(node: Node, opening: str = "if") -> list[str]:
            if isinstance(node, Leaf):
                return [printable(repr(self.actions.tolist()[node.action]))]
            found = [f"{opening} {node.test.described(self.actions)}:"]
            found += [f"    {line}" for line in lines(node.passed)]
            if isinstance(node.failed, Branch):
                return found + lines(node.failed, "elif")
            return [*found, "else:", f"    {lines(node.failed)[0]}"]

        return "\n".join(lines(self.root))
