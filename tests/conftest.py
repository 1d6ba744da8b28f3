import os
from pathlib import Path

import pytest

from dialstat import kernels
from dialstat.kernels.runtime import simd


def pytest_configure(config):
    """The workers of `pytest -n` fill the cores, so their libraries' idle threads must not spin."""
    if config.getoption("numprocesses", None):
        os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")


@pytest.fixture
def symlinks():
    if os.name == "nt":
        pytest.skip("Windows lets only some users make symbolic links")


@pytest.fixture(scope="session")
def data():
    """The folder of public corpora, which are not part of the project."""
    if not os.environ.get("DIALSTAT_DATA"):
        pytest.skip("DIALSTAT_DATA does not name a folder of public corpora")
    return Path(os.environ["DIALSTAT_DATA"])


@pytest.fixture(params=kernels.instruction_sets())
def isa(request):
    """Run the test on each instruction set of this processor."""
    before = kernels.instruction_set()
    simd.select(request.param)
    yield
    simd.select(before)
