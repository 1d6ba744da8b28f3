"""How often a default HMM fit finds the best optimum that is known, and how long it takes.

    python bench/starts.py FOLDER CACHE [--suite N] [--seeds N] [--time] [--ablate] [--repairs]

FOLDER holds the public data. CACHE is a JSON file for the scores of each problem's restarts, which
take a few seconds to find. The search was designed on suites 0 to 6.
"""

import argparse
import json
import logging
import time
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import stats
from start_problems import restart_scores, suite
from tables import show

from dialstat.hmm.fitting import _baum_welch, _search

VARIANTS = {
    "default": ({}, []),
    "one k-means start": ({"init": "kmeans"}, []),
    "no repairs": ({}, [(_search.Structure, "most_repairs", 0)]),
    "least patience throughout": ({}, [(_search, "PATIENCE", (1, 1, 1))]),
    "one round of starts": ({}, [(_search, "ROUNDS", _search.ROUNDS[:1])]),
    "no momentum": ({}, [(_baum_welch.Run, "accelerated_step", _baum_welch.Run.step)]),
    "runs dropped sooner": ({}, [(_search, "HORIZON", 1)]),
    "no more patience for many sequences": ({}, [(_search, "MANY_SEQUENCES", np.inf)]),
    "no longer wait after a late success": ({}, [(_search, "LONGER_WAIT", 0)]),
    "no longer wait after near misses": ({}, [(_search, "NEAR_MISS_WAIT", 0)]),
    "no larger sample of rows that repeat": ({}, [(_search, "LEAST_CHANGES", 0)]),
    "one finalist": ({}, [(_search, "FINALISTS", 1)]),
    "only splits by place": ({}, [(_search, "MOVES", [_search.Repairs.split_by_place])]),
    "n_init=3": ({"n_init": 3}, []),
}
WITHOUT_A_REPAIR = {
    f"no {move.__name__}": (
        {},
        [
            (_search, name, [other for other in getattr(_search, name) if other is not move])
            for name in ("MOVES", "MIXTURE_MOVES", "DISCRETE_MOVES", "RARE_MOVES")
        ],
    )
    for move in _search.MIXTURE_MOVES + _search.DISCRETE_MOVES + _search.RARE_MOVES
}


def timed(model, problem):
    began = time.process_time()
    with suppress(ValueError):  # hmmlearn may end in NaN
        model.fit(problem.X, problem.lengths)
    return time.process_time() - began


def summary(name, fits, best, peer_times):
    options, constants = (VARIANTS | WITHOUT_A_REPAIR)[name]
    hits, times = {}, []
    with ExitStack() as stack:
        for owner, constant, value in constants:
            stack.enter_context(patch.object(owner, constant, value))
        for problem, seed in fits:
            model = problem.ours(random_state=seed, n_threads=1, **options)
            times.append(timed(model, problem))
            hit = model.score(problem.X, problem.lengths) > best[problem.name] - 1
            for group in ("All", problem.group):
                hits.setdefault(group, []).append(hit)
    row = {"Fit": name} | {group: f"{sum(own)}/{len(own)}" for group, own in hits.items()}
    if peer_times:
        ratios = np.divide(peer_times, times)
        row |= {"Speed-up": stats.gmean(ratios), "Least": ratios.min(), "Under 3": sum(ratios < 3)}
        row |= {"hmmlearn's seconds": sum(peer_times)}
    return row | {"Seconds": sum(times)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--suite", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1, help="fits of each problem")
    parser.add_argument("--time", action="store_true", help="beside hmmlearn")
    parser.add_argument("--ablate", action="store_true", help="leave out each part of the search")
    parser.add_argument("--repairs", action="store_true", help="leave out each repair")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    known = json.loads(arguments.cache.read_text()) if arguments.cache.exists() else {}
    problems, best = suite(arguments.suite, arguments.folder), {}
    for problem in problems:
        if (key := f"{arguments.suite} {problem.name}") not in known:
            known[key] = restart_scores(problem)
            arguments.cache.write_text(json.dumps(known))
        best[problem.name] = max(known[key])
    fits = [(problem, seed) for seed in range(arguments.seeds) for problem in problems]
    peer_times = [
        timed(problem.peer(n_iter=100, random_state=seed), problem)
        for problem, seed in (fits if arguments.time else [])
    ]
    names = list(VARIANTS) if arguments.ablate else ["default"]
    names += WITHOUT_A_REPAIR if arguments.repairs else []
    show("Within 1 nat", (summary(name, fits, best, peer_times) for name in names))


if __name__ == "__main__":
    main()
