"""Turn the policies that a user names into candidates, on states that suit them all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats, Indices
from dialstat._core.tables import is_table
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import Candidate, Learned
from dialstat.mdp.log._columns import column_names
from dialstat.mdp.log._states import Coding, Features
from dialstat.mdp.policy._functions import Rule
from dialstat.mdp.policy._provenance import same_steps, shared_dialogues
from dialstat.mdp.policy._supplied import policy_matrix, refuse_other_columns
from dialstat.mdp.policy._tabular import Policy

Taught = tuple[Policy, Experience]


class Candidates:
    """For a model's `own` policy, and `others`: what users write, or other models' `Taught`."""

    def __init__(self, own: Taught, others: list[Any], extra_features: Features) -> None:
        self._policy, self._own = own
        extra, self._peers = column_names(extra_features, "extra_features"), []
        for policy, experience in filter(_is_model, others):
            if self._learned_here(experience):
                self._peers.append(experience)
            elif policy.tree and not self._own.source:
                raise ValueError(
                    "to judge another log's tree needs the log, which this model lacks"
                )
            elif not policy.tree:
                extra += [
                    f.name
                    for f in policy.states.features
                    if f.edges is None or not self._own.source
                ]
        coding = self._refined(extra)
        rules = [self._rule(other, coding) for other in others]
        self.experience = self._experience(coding, list(filter(None, rules)))
        self.all = [self._candidate(*pair) for pair in zip(others, rules, strict=True)]

    def _learned_here(self, experience: Experience) -> bool:
        if same_steps(self._own, experience):
            sizes = {e.source and len(e.source.log.frame) for e in (self._own, experience)}
            alike = np.array_equal(self._own.data.steps.state, experience.data.steps.state)
            if (None in sizes or len(sizes) > 1) and not alike:
                raise ValueError("policy was learned from these same steps: fit both on one Log")
            return True
        if n := shared_dialogues(self._own, experience):
            raise ValueError(
                f"policy was learned from about {n:,} of this log's dialogues, which would flatter "
                "it: judge it on the other dialogues alone, or learn it from this same Log"
            )
        return False

    def _refined(self, extra: list[Any]) -> Coding | None:
        source = self._own.source
        if source is None:
            if set(extra) - set(self._own.states.names):
                raise ValueError(f"the features {extra} need the log, which this model lacks")
            return None
        coding = source.coding
        for peer in self._peers:
            coding = coding.joined(peer.source.coding) if peer.source else coding
        if extra := [name for name in extra if name not in coding.states.names]:
            coding = coding.joined(Coding.of(source.log, extra, source.bins, "extra_features"))
        return coding

    def _rule(self, other: Any, coding: Coding | None) -> Rule | None:
        """A function, or another log's model, as it acts on each row's raw values."""
        if coding is None or self._own.source is None:
            return None
        log = self._own.source.log
        if _is_model(other):
            if other[1] in self._peers:
                return None
            policy = other[0]
            if policy.tree:
                return Rule.of_tree(policy.tree, log)
            return Rule.of(policy.act, log, policy.states.names)
        columns = [name for name in coding.states.names if name in log.frame]  # and not leaves
        columns += self._policy.tree.columns if self._policy.tree else []
        return Rule.of(other, log, list(dict.fromkeys(columns))) if callable(other) else None

    def _experience(self, coding: Coding | None, rules: list[Rule]) -> Experience:
        """On states in each of which every rule makes one choice."""
        if coding is None or (source := self._own.source) is None:
            return self._own
        for rule in rules:
            coding = rule.refining(coding)
        if coding is source.coding:
            return self._own
        read = [name for rule in rules for name in rule.columns]
        return Experience.of(source.log._with_context(read), coding)

    def _candidate(self, other: Any, rule: Rule | None) -> Candidate:
        if _is_model(other):
            policy, experience = other
            if experience in self._peers:
                taught = experience if experience.source and self._own.source else self._own
                return learned(policy, taught, self.experience)
            return Candidate(self._matrix(policy.act, rule), remembers=policy.remembers)
        if isinstance(other, str) and other == "logged":
            return Candidate(None)
        own = learned(self._policy, self._own, self.experience)
        matrix, visits = self._matrix(other, rule), self.experience.data.visits
        edited = (abs(matrix - np.asarray(own.matrix)).max(axis=1) > 1e-8) & (visits > 0)
        # One action for all was named in advance, unless it came as the model's own table.
        named = not is_table(other) and (isinstance(other, Mapping) or np.ndim(other) == 0)
        if (matrix[visits > 0] == matrix[visits.argmax()]).all() and (named or edited.any()):
            return Candidate(matrix)
        if not edited.any():
            return own
        # A policy that agrees with the learned one far beyond chance is taken for an edited copy.
        if visits[edited].sum() / visits.sum() >= (1 - 1 / matrix.shape[1]) / 2:
            return Candidate(matrix)
        return replace(own, matrix=matrix, edited=edited)

    def _matrix(self, policy: Any, rule: Rule | None) -> Floats:
        states, actions, source = self.experience.states, self._own.actions, self.experience.source
        if rule and source:
            return rule.matrix(source.coding)
        finer = states is not self._own.states
        finer = finer and set(states.names) <= set(getattr(policy, "columns", ()))
        if source:
            refuse_other_columns(
                policy, states if finer else self._own.states, source.log, "policy"
            )
        if not finer:
            matrix = policy_matrix(policy, self._own.states, actions, self._own.listed)
            return matrix[_projection(self.experience, self._own)]
        return policy_matrix(policy, states, actions, self.experience.listed)


def learned(policy: Policy, taught_by: Experience, finer: Experience) -> Candidate:
    """A policy on states that refine its own."""
    projection = _projection(finer, taught_by)
    own = Learned(policy, taught_by, projection)
    return Candidate(policy.matrix[projection], own, remembers=policy.remembers)


def _projection(finer: Experience, coarser: Experience) -> Indices | slice:
    if finer.source is None or coarser.source is None or finer.states is coarser.states:
        return slice(None)
    return finer.source.coding.projection(coarser.source.coding)


def _is_model(other: Any) -> bool:
    return isinstance(other, tuple) and bool(other) and isinstance(other[0], Policy)
