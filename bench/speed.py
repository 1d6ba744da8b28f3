"""Time dialstat beside the libraries that you would otherwise use, and print Markdown tables.

python bench/speed.py {jobs,sequences,intervals,solvers,limits} [ARGUMENT ...]

Each is a file in bench/timings, which says what arguments it takes.
"""

import logging
import os
import sys
import warnings
from importlib import import_module

# Let OpenBLAS choose its own fastest kernels. This must come before NumPy loads.
for name in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]:
    os.environ.pop(name, None)

PARTS = ["jobs", "sequences", "intervals", "solvers", "limits"]

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in PARTS:
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    import_module("dialstat").show_config()
    import_module(f"timings.{sys.argv[1]}").main(sys.argv[2:])
