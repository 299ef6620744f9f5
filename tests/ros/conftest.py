"""These tests run the installed nodes as processes, over real DDS. They skip if the ROS packages are not built."""

import itertools
import json
import os

import pytest

_DOMAIN_IDS = (20 + (os.getpid() + index) % 80 for index in itertools.count())


@pytest.fixture(scope="session")
def create_harness(tmp_path_factory):
    from ros_harness import Harness

    return lambda namespace="": Harness(tmp_path_factory.mktemp("logs"), next(_DOMAIN_IDS), namespace)


@pytest.fixture
def ros(create_harness):
    with create_harness() as harness:
        yield harness
        assert not any(harness.stop_nodes().values()), "a node exited with a nonzero status"


@pytest.fixture(scope="session")
def create_node_specs(tmp_path_factory):
    """Return a function that writes `settings` to a parameter file, and returns the NodeSpecs by node name."""
    from ros_harness import list_nodes

    def create_specs(settings=None, **launch_arguments):
        path = tmp_path_factory.mktemp("parameters") / "boat.yaml"
        path.write_text(json.dumps(settings or {}))
        return {spec.name: spec for spec in list_nodes(params_file=str(path), **launch_arguments)}

    return create_specs
