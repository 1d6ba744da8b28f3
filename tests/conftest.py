import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public corpora, which are not part of the project."""
    if not os.environ.get("DIALSTAT_DATA"):
        pytest.skip("DIALSTAT_DATA does not name a folder of public corpora")
    return Path(os.environ["DIALSTAT_DATA"])
