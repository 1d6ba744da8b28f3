"""Threads, forks, signals and imports."""

import dataclasses
import inspect
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_models as make

from dialstat import kernels, reference


def large_calls():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 80, 400)
    X, chain = (
        rng.normal(size=(lengths.sum(), 6)),
        make.chain(rng, 3, 5, label_chain=True, zeros=0.4),
    )
    X[rng.random(X.shape) < 0.01] = np.nan
    mixtures = make.mixtures(rng, 5, 2, 6, full=True, spread=6)
    sequences = {"lengths": lengths, "mixtures": mixtures}
    small, large = make.process(rng, 12, 2, 9, n_users=30), make.process(rng, 500, 2, 9, n_users=30)
    batch = dataclasses.replace(small, weight=rng.gamma(1, size=(999, len(small.weight))))
    plain, uneven = make.chain(rng, 1, 5), sequences | {"lengths": [9000, *[7] * 99, len(X) - 9693]}
    draws = {"discount": 0.95, "rng": 1, "reweight_users": True}
    return [
        (kernels.sample_dirichlet, (rng.gamma(1, size=(9, 9)), 9999), {"rng": 1}),
        (kernels.sample_policy_values, (small, [0] * 12, 9999), draws),
        (kernels.sample_policy_values, (large, [0] * 500, 99), draws),
        (kernels.evaluate_policy, (batch, [0] * 12), {"discount": 1}),
        (kernels.cross_fit, (large, rng.integers(10, size=(3, 30))), {"discount": 0.9}),
        (kernels.gmm_log_density, (mixtures, X), {}),
        (kernels.gmm_statistics, (mixtures, X, rng.random((len(X), 5))), {}),
        (kernels.expectations, (plain, X), uneven),
        (kernels.viterbi, (plain, X), uneven),
        *[
            (function, (chain, X), sequences)
            for function in [
                kernels.forward,
                kernels.expectations,
                kernels.smooth_labels,
                kernels.viterbi,
            ]
        ],
    ]


def results(n_threads):
    return pickle.dumps(
        [f(*args, **options, n_threads=n_threads) for f, args, options in large_calls()]
    )


@pytest.mark.usefixtures("isa")
def test_the_same_bits_for_any_number_of_threads():
    assert results(1) == results(2) == results(7)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child():
    expected = results(2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(results(2) != expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_callers_on_several_threads():
    rng = np.random.default_rng(0)
    model, options = make.process(rng, 30, 1, 9), {"discount": 0.9, "rng": 0}

    def draw(n_threads):
        return kernels.sample_policy_values(model, [0] * 30, 400, n_threads=n_threads, **options)

    with ThreadPoolExecutor(4) as pool:
        assert len({values.tobytes() for values in pool.map(draw, [1, 2, 3, 5] * 100)}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_no_helper_lingers():
    code = (
        "import os, time, dialstat.kernels as k\n"
        "before = len(os.listdir('/proc/self/task'))\n"
        "k.sample_dirichlet([1] * 100, 10_000, n_threads=4)\n"
        "time.sleep(0.5)\n"
        "print(len(os.listdir('/proc/self/task')) - before)"
    )
    assert python(code).stdout == "0\n"


def endless_calls():
    rng = np.random.default_rng(0)
    model, chain = make.process(rng, 3000, 1, 9), make.chain(rng, 1, 1500)
    mixtures, X = make.mixtures(rng, 1500, 1, 1), np.zeros((2_000_000, 1))
    draws = {"discount": 0.9, "start": np.ones(3000)}
    tangle = make.process(rng, 6000, 1, 9, ending=1e-14)  # iteration gives way to elimination
    wide = np.broadcast_to(np.eye(700), (30, 1, 700, 700))
    return [
        lambda: kernels.evaluate_policy(tangle, [0] * 6000, discount=1),
        lambda: kernels.Mixtures(np.ones((30, 1)), np.zeros((30, 1, 700)), wide),
        lambda: kernels.sample_policy_values(model, [0] * 3000, 10**7, **draws),
        lambda: kernels.log_likelihood(chain, X, mixtures=mixtures),
        lambda: kernels.log_likelihood(chain, X, mixtures=mixtures, lengths=[10, len(X) - 10]),
    ]


@pytest.mark.parametrize("which", range(5))
def test_ctrl_c_stops_a_long_call_that_has_released_the_gil(which):
    call, sent = endless_calls()[which], []

    def interrupt():  # this thread could not run if the call held the GIL
        sent.append(time.monotonic())
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.4, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    signal.signal(signal.SIGINT, before)
    assert time.monotonic() - sent[0] < 1


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


EXIT_DURING_KERNELS = """
import gc, threading, time, numpy as np
from dialstat import kernels

chain = kernels.Chain(np.full(500, 1 / 500), np.full((500, 500), 1 / 500))
mixtures = kernels.Mixtures(np.ones((500, 1)), np.zeros((500, 1, 1)), np.ones((500, 1, 1)))
X = np.zeros((1_000_000, 1))
calls = [
    lambda: kernels.log_likelihood(chain, X, mixtures=mixtures),
    lambda: kernels.log_likelihood(chain, X, mixtures=mixtures, lengths=[500_000] * 2, n_threads=2),
    lambda: kernels.sample_dirichlet([1] * 100, 2000, n_threads=3),
]

def repeat(call):
    while True:
        call()

for call in calls:
    threading.Thread(target=repeat, args=[call], daemon=True).start()
time.sleep(0.02)
gc.freeze()  # a quick exit
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses the C library's exit handlers")
def test_python_exits_while_daemon_threads_are_in_kernels():
    linger = (  # for 0.2 s after the interpreter has gone, which is when threads crashed
        "import ctypes; libc = ctypes.CDLL(None)\n"
        "libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(200_000), None)"
    )
    ended = python(linger + EXIT_DURING_KERNELS)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_kernels_work_while_python_exits():
    code = (
        "import atexit, threading, dialstat.kernels as k\n"
        "draw = lambda: print(len(k.sample_dirichlet([1] * 100, 10_000, n_threads=2)))\n"
        "atexit.register(draw)\n"
        "threading.Timer(0.1, draw).start()"
    )
    assert python(code).stdout.split() == ["10000"] * 2


def test_the_default_threads_are_those_that_joblib_counts():
    """joblib caps its count by this variable where it does by a container's CPU quota."""
    code = "import dialstat.kernels as k; print(k.thread_count())"
    assert python(code, LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="").stdout == "1\n"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS shows AVX-512 only once it is used")
def test_the_build_has_the_vector_code_that_numpy_finds_the_processor_to_run():
    has = np._core._multiarray_umath.__cpu_features__
    needs = {"avx512": ["AVX512F", "AVX512DQ", "AVX512VL"], "avx2": ["AVX2", "FMA3"]}
    wide = [name for name, features in needs.items() if all(map(has.get, features))]
    assert kernels.instruction_sets() == [*wide, "baseline", "scalar"]


def test_importing_the_kernels_keeps_subnormals_and_reads_the_environment():
    code = (
        "import dialstat.kernels as k; tiny = 1e-310\n"
        "print(tiny / 2 > 0, k.instruction_set(), k.thread_count())"
    )
    assert python(code, DIALSTAT_ISA="baseline", OMP_NUM_THREADS="3").stdout == "True baseline 3\n"
    assert "DIALSTAT_ISA is 'mmx'" in python(code, DIALSTAT_ISA="mmx").stderr


@pytest.mark.parametrize("name", sorted({*reference.__all__} - {*kernels.text.__all__}))
def test_the_reference_has_the_same_signatures(name):
    assert inspect.signature(getattr(reference, name)) == inspect.signature(getattr(kernels, name))
