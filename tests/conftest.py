import os
from pathlib import Path

import pytest

# The tensors here are tiny, and on a busy machine OpenMP's threads spend minutes waiting for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group tests for xdist: all ROS tests run serially in one process, and each other file shares its fixtures."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ros" if item.path.parent.name == "ros" else item.path.stem))


@pytest.fixture(scope="session")
def shared_data():
    if not (directory := os.environ.get("MARINE_PERCEPTION_DATA")):
        pytest.skip("MARINE_PERCEPTION_DATA is not set to a directory of real recordings")
    return Path(directory).resolve()
