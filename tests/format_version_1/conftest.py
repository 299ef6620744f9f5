import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def release_files(tmp_path_factory):
    """The directory of the files that commit dbc1aa3 wrote. write_fixtures.py shows how each was made."""
    directory = tmp_path_factory.mktemp("format_version_1")
    with tarfile.open(Path(__file__).with_name("fixtures.tar.xz")) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(directory)
    return directory
