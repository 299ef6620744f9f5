import json
import shutil

import pytest

from marine_perception.errors import InputError
from marine_perception.inference.model_directory import (
    BUNDLED_MODELS_DIRECTORY,
    MANIFEST_FILENAME,
    ONNX_GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    find_model,
)


def test_find_model_with_models_directory_overrides_bundled_model(lookout_copy):
    assert find_model("lookout", str(lookout_copy)).path == lookout_copy
    assert find_model("lookout", str(lookout_copy.parent)).path == lookout_copy
    assert find_model("lookout").path == BUNDLED_MODELS_DIRECTORY / "lookout"


def test_find_model_missing_models_directory_raises(tmp_path):
    with pytest.raises(InputError, match="typo: contains no model directory"):
        find_model("lookout", str(tmp_path / "typo"))


def test_find_model_network_without_weights_raises(lookout_copy):
    with pytest.raises(InputError, match="no weights for wsid-teacher"):
        find_model("wsid-teacher", str(lookout_copy))


def test_find_model_duplicate_network_raises(lookout_copy):
    shutil.copytree(lookout_copy, lookout_copy.with_name("other"))
    with pytest.raises(InputError, match="mine and other are both lookout"):
        find_model("lookout", str(lookout_copy.parent))


@pytest.mark.parametrize("filename", [WEIGHTS_FILENAME, ONNX_GRAPH_FILENAME])
def test_find_model_truncated_or_missing_file_raises_with_filename(lookout_copy, filename):
    path = lookout_copy / filename
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{filename}: is damaged"):
        find_model("lookout", str(lookout_copy))
    path.unlink()
    with pytest.raises(InputError, match=f"{filename}: cannot be read"):
        find_model("lookout", str(lookout_copy))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [(json.dumps({"format_version": 99}), "format_version is 99"), ("[]", "not a manifest"), ("{", "not a manifest")],
)
def test_find_model_invalid_manifest_raises(lookout_copy, text, expected_message):
    (lookout_copy / MANIFEST_FILENAME).write_text(text)
    with pytest.raises(InputError, match=expected_message):
        find_model("lookout", str(lookout_copy))
