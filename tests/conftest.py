import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public benchmark sets and format samples."""
    folder = os.environ.get("CYTOSEMI_DATA")
    if not folder:
        pytest.skip("CYTOSEMI_DATA is not set")
    return Path(folder).resolve()
