"""HMM training, scoring and decoding beside hmmlearn, pomegranate and dynamax, which must agree.

python bench/speed.py sequences [headline] [shapes] [discrete]
"""

from functools import partial

from timings import workloads
from timings.measure import show_ratios
from timings.peers import discrete_hmms, gaussian_hmms


def gaussian_lines(loads):
    for load in loads:
        ours = gaussian_hmms.estimator_calls(partial(load.model, tol=None), load.X, load.lengths)
        yield from gaussian_hmms.lines(load, ours, gaussian_hmms.peers(load))


SECTIONS = {
    "headline": lambda: gaussian_lines(workloads.SEQUENCES),
    "shapes": lambda: gaussian_lines(workloads.WIDE_SEQUENCES),
    "discrete": lambda: (row for load in discrete_hmms.LOADS for row in discrete_hmms.lines(*load)),
}


def main(names):
    for name in names or SECTIONS:
        show_ratios(name, SECTIONS[name]())
