import shutil

import pytest

from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY


@pytest.fixture
def lookout_copy(tmp_path):
    return shutil.copytree(BUNDLED_MODELS_DIRECTORY / "lookout", tmp_path / "models" / "mine")
