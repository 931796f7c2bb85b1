import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mirror():
    """The folder of real data sets. Tests that ask for it skip when there is none."""
    location = os.environ.get("PYG_JP_DATA_MIRROR")
    if not location or not Path(location).is_dir():
        pytest.skip("needs real data: set PYG_JP_DATA_MIRROR to a folder that holds it")
    return Path(location).resolve()
