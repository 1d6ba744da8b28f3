"""The compiled backend: arrays in, arrays out. It loads neither pandas nor scikit-learn.

Every function checks its arguments, takes any ordinary dtype or layout, and runs without the GIL.
Results have the same bits for any `n_threads`. `dialstat.reference` has the same functions in
plain NumPy.

The sequence functions take a `Chain` and the rows `X` of sequences laid end to end:

- `X`: (T, K) log-densities of the states, or with `mixtures` (T, D) features.
- `lengths`: the length of each sequence; one sequence by default.
- `labels`: (T,) codes from 0, or -1 where unknown, which needs a chain with a label chain.
- `mixtures`: the states' emissions. Passing them spares storing the (T, K) densities.
"""

from dialstat.kernels import hmm, mdp, runtime, trees
from dialstat.kernels.hmm import *
from dialstat.kernels.mdp import *
from dialstat.kernels.runtime import *
from dialstat.kernels.text import PackedTexts
from dialstat.kernels.trees import *

__all__: list[str] = []
__all__ += hmm.__all__
__all__ += mdp.__all__
__all__ += runtime.__all__
__all__ += ["PackedTexts"]
__all__ += trees.__all__
