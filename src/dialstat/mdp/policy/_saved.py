"""A policy and its data as the fields of a saved model, which docs/saved-models.md lists."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from dialstat.kernels import Solution, TabularMDP
from dialstat.mdp._experience import Experience
from dialstat.mdp.log._columns import Roles
from dialstat.mdp.log._states import Feature, States
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._propensity import Logging, Propensities
from dialstat.mdp.policy._memory import Memory
from dialstat.mdp.policy._tabular import HeldOut, Policy
from dialstat.mdp.policy._tree import Branch, Leaf, Node, Test, Tree

_STEP_FIELDS = ("state", "action", "next_state", "reward", "weight", "user")


def to_fields(policy: Policy, experience: Experience) -> dict[str, Any]:
    data = experience.data
    return {
        "features": [
            {"name": f.name, "values": f.values, "edges": f.edges} for f in policy.states.features
        ],
        "states": policy.states.table,
        "actions": policy.actions.tolist(),
        "discount": policy.discount,
        "policy": policy.solution.policy,
        "values": policy.solution.values,
        "eligible": policy.eligible,
        "judges": policy.judges,
        "tree": policy.tree and _tree_fields(policy.tree),
        "held_out": policy.held_out and policy.held_out._asdict(),
        "steps": {name: getattr(data.steps, name) for name in _STEP_FIELDS} | {"turn": data.turn},
        "starts": {"state": data.start_state, "weight": data.start_weight, "user": data.start_user},
        "assigned": data.assigned,
        "logging": None if data.turn is None else _logging_fields(experience.logging),
        "prognosis": (
            experience.prognosis(policy.discount)
            if experience.context
            else experience.saved_prognosis
        ),
    }


def _tree_fields(tree: Tree) -> dict[str, Any]:
    def node(own: Node) -> dict[str, Any]:
        if isinstance(own, Leaf):
            return {"leaf": own.number, "action": own.action}
        test, source = own.test, own.test.source
        named = {"memory": asdict(source)} if isinstance(source, Memory) else {"column": source}
        sides = {"passed": node(own.passed), "failed": node(own.failed)}
        return named | {"threshold": test.threshold, "values": test.values} | sides

    own = {"root": node(tree.root), "columns": tree.columns, "keeps_action": tree.keeps_action}
    return own | tree.roles._asdict()


def _tree(fields: dict[str, Any], actions: pd.Index) -> Tree:
    def node(own: dict[str, Any]) -> Node:
        if "leaf" in own:
            return Leaf(own["leaf"], own["action"])
        source = Memory(**own["memory"]) if "memory" in own else own["column"]
        test = Test(source, own["threshold"], own["values"])
        return Branch(test, node(own["passed"]), node(own["failed"]))

    roles = Roles(*(fields[name] for name in Roles._fields))
    return Tree(node(fields["root"]), fields["columns"], actions, roles, fields["keeps_action"])


def _logging_fields(logging: Logging) -> dict[str, Any]:
    models = [
        {
            "chances": model.chances,
            "impossible": model.impossible,
            "causes": list(model.causes),
            "assumed": list(model.assumed),
            "given": model.given,
        }
        for model in logging.models
    ]
    return {"models": models, "ambiguous": logging.ambiguous}


def from_fields(fields: dict[str, Any]) -> tuple[Policy, Experience]:
    features = tuple(Feature(f["name"], f["values"], f["edges"]) for f in fields["features"])
    states, starts = States(features, fields["states"]), fields["starts"]
    actions = pd.Index(fields["actions"], tupleize_cols=False)
    solution = Solution(fields["policy"], fields["values"])
    steps = TabularMDP(len(states), len(actions), *map(fields["steps"].get, _STEP_FIELDS))
    turn, logging = fields["steps"]["turn"], fields["logging"]
    data = Transitions(
        steps, starts["state"], starts["weight"], starts["user"], turn, fields["assigned"]
    )
    policy = Policy(
        states, actions, solution, fields["discount"], fields["eligible"], fields["judges"],
        fields["tree"] and _tree(fields["tree"], actions),
        fields["held_out"] and HeldOut(**fields["held_out"]),
    )  # fmt: skip
    return (
        policy,
        Experience(data, states, actions, None, logging and _logging(logging), fields["prognosis"]),
    )


def _logging(fields: dict[str, Any]) -> Logging:
    models = [
        Propensities(
            m["chances"], m["impossible"], tuple(m["causes"]), tuple(m["assumed"]), m["given"]
        )
        for m in fields["models"]
    ]
    return Logging(models, fields["ambiguous"])
