"""The readers get made-up files of their corpus's layout."""

from functools import partial

import numpy as np
import pandas as pd

from calls import row, scratch
from dialstat import datasets

ONCE = {"sizes": (1,), "unit": "call", "baseline": True}


def random_frame(shape):
    rng = np.random.default_rng(0)
    return {"a frame of as many random numbers": lambda: pd.DataFrame(rng.normal(size=shape))}


def simulating(call, part=lambda result: result):
    return call, random_frame(part(call()).shape)


@row("datasets.Process.simulate", sizes=(100, 10_000), unit="dialogues", baseline=True)
def simulate_process(n):
    return simulating(partial(datasets.tutoring().simulate, n, rng=0))


@row("datasets.World.simulate", sizes=(100, 20_000), unit="dialogues", baseline=True)
def simulate_world(n):
    return simulating(partial(datasets.world("reminders").simulate, n, rng=0))


@row("datasets.simulate_ratings", sizes=(100, 5000), unit="dialogues", baseline=True)
def simulate_ratings(n):
    return simulating(partial(datasets.simulate_ratings, n, rng=0), lambda pair: pair[0])


@row("datasets.simulate_chats", sizes=(100, 2000), unit="dialogues", baseline=True)
def simulate_chats(n):
    return partial(datasets.simulate_chats, n, rng=0), random_frame((12 * n, 3))


def solving(n):
    equations = np.eye(n) - 0.9 / n
    return {"`numpy.linalg.solve`, as many states": lambda: np.linalg.solve(equations, np.ones(n))}


@row("datasets.Process.value", "datasets.Process.state_values", **ONCE)
def process_value(_):
    process = datasets.tutoring()
    return lambda: (process.value(discount=0.9), process.state_values(discount=0.9)), solving(
        len(process.states)
    )


@row("datasets.World.value", **ONCE)
def world_value(_):
    world = datasets.world("reminders")
    return world.value, solving(len(world.process.states))


@row("datasets.World.of_rules", sizes=(20, 500), unit="states", baseline=True)
def of_rules(n):
    def turn(state, action):
        yield 0.9, action == "go", {"place": (state.place + 1) % n}
        yield 0.1, 0, None

    build = partial(datasets.World.of_rules, [(1, {"place": 0})], ("go", "wait"), turn, ["place"])
    return build, solving(n)


@row(
    *(f"datasets.{name}" for name in ["tutoring", "quality_model", "random_process", "world"]),
    **ONCE,
)
def models(_):
    def build():
        datasets.tutoring(), datasets.quality_model(), datasets.world("markov")
        datasets.random_process("sparse", 50, rng=0)

    return build, solving(50)


@row("datasets.icu_sepsis", sizes=(100,), unit="states", baseline=True)
def icu_sepsis(n):
    rng, path = np.random.default_rng(0), scratch("dynamics.npz")
    np.savez_compressed(
        path,
        d_0=np.append(np.full(n - 3, 1 / (n - 3)), [0, 0, 0]),
        tx_mat=rng.dirichlet(np.ones(n), (n, 25)),
        expert_policy=rng.dirichlet(np.ones(25), n),
        sofa_scores=rng.random(n),
    )
    return partial(datasets.icu_sepsis, path), {"`numpy.load`": lambda: dict(np.load(path))}


def reader(name, header, line, **layout):
    @row(f"datasets.read_{name}", sizes=(1000, 50_000), baseline=True)
    def read(n):
        path, numbers = scratch(f"{name}{n}.txt"), np.random.default_rng(0).random(n).round(5)
        path.write_text(header + "".join(map(line.format, np.arange(n) // 20, numbers)))
        options = {"header": 0 if header else None} | layout
        return partial(getattr(datasets, f"read_{name}"), path), {
            "`pandas.read_csv`": partial(pd.read_csv, path, **options)
        }

    return read


deep_thought = reader("deep_thought", "student,priorTutorAction,reward\n", "{},PS,{}\n")
gestures = reader("gesture_phase", "timestamp,x,y,z,phase\n", "{0},{1},{1},{1},Rest\n")
occupancy = reader("occupancy", "date,Light,CO2,Occupancy\n", "{0},{1},{1},1\n")
uss = reader("uss", "", "USER\tA table for {0} at {1}\tINFORM\t3,4,4\n", sep="\t")
lego = reader("lego", "", "{0};Hi;No;ok;" + "{1};" * 50 + "a.wav;calm;4;4;4;4\n", sep=";")
