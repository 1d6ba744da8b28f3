"""Each picture is drawn and rendered, beside Matplotlib's own time for one line."""

import numpy as np
import pandas as pd

from calls import mdp as policies
from calls import row
from dialstat import datasets, hmm, plot, quality


def rendered(draw):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure()
    draw(figure.subplots())
    FigureCanvasAgg(figure).draw()


def picture(name, arguments, sizes=(5000,), unit="rows"):
    @row(f"plot.{name}", sizes=sizes, unit=unit, baseline=True)
    def draw(n):
        given = arguments(n)
        return lambda: rendered(lambda ax: getattr(plot, name)(*given, ax=ax)), {
            "Matplotlib, one line": lambda: rendered(lambda ax: ax.plot(range(100)))
        }

    return draw


def one_call(_):
    frame, y = datasets.simulate_ratings(20, rng=0)
    first = frame.dialogue == frame.dialogue[0]
    return quality.QualityEstimator().fit(frame, y), frame[first], y[first]


def one_series(n):
    X = np.random.default_rng(0).normal(size=(n, 1)) + 4 * (np.arange(n)[:, None] // 50 % 2)
    return hmm.GMMHMM(2, random_state=0).fit(X[:200]), X


confusion = picture("confusion", lambda n: [pd.DataFrame(np.eye(n, dtype=int))], (5,), "labels")
diagnosis = picture("diagnosis", lambda n: [policies.fitted(n).diagnose(rng=0)])
dialogue = picture("dialogue", one_call, (1,), "dialogue")
draws = picture("draws", lambda n: [policies.fitted(n).interval(rng=0)])
intervals = picture("intervals", lambda n: [policies.compared(n)])
learning_curve = picture("learning_curve", lambda n: [policies.curved(n)])
states = picture("states", one_series, (200, 10_000))
