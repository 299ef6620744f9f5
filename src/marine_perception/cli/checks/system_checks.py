"""Checks the installation, the GPU, the models, ROS and DDS."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from marine_perception.cli.checks.check_result import CheckResult
from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.inference.cache import get_cache_directory
from marine_perception.inference.model import has_nvidia_device
from marine_perception.vision.pipeline import VisionPipeline

FULL_HD_BYTES = 1920 * 1080 * 3
RECEIVE_LIMIT_PATH = Path("/proc/sys/net/core/rmem_max")

_SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
_MIN_SHARED_MEMORY_BYTES = 256 << 20  # config/fastdds.xml takes 64 MiB for each process that publishes frames
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_OPTIONAL_PACKAGES = {
    "message_filters": "there is no overlay",
    "cv_bridge": "there is no overlay",
    "tf2_msgs": "mounts must be given as parameters",
    "vision_msgs": "there is no detections_2d topic",
    "nmea_msgs": "the nmea topic takes std_msgs/String only",
}


def check_installation() -> Iterator[CheckResult]:
    """Report the versions of Python, NumPy and OpenCV."""
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}, OpenCV {cv2.__version__}"
    yield CheckResult("install", DiagnosticLevel.OK, f"{versions} on {platform.machine()}, in {sys.prefix}")


def check_gpu() -> Iterator[CheckResult]:
    """Check that an NVIDIA device, if present, has TensorRT and cuda-bindings."""
    if not has_nvidia_device():
        yield CheckResult("GPU", DiagnosticLevel.OK, "no NVIDIA device, so the networks run on the CPU")
    elif not find_spec("tensorrt"):
        suggested_fix = (
            "on a Jetson, `sudo apt install python3-libnvinfer`, and create the environment with "
            "--system-site-packages; elsewhere, `pip install tensorrt`"
        )
        yield CheckResult(
            "GPU", DiagnosticLevel.WARNING, "found an NVIDIA device, but no tensorrt module", suggested_fix
        )
    elif not (find_spec("cuda") and find_spec("cuda.bindings")):
        suggested_fix = "`pip install '.[tensorrt]'` in the checkout"
        yield CheckResult(
            "GPU", DiagnosticLevel.WARNING, "TensorRT is installed, but cuda-bindings is not", suggested_fix
        )
    else:
        yield CheckResult("GPU", DiagnosticLevel.OK, "found an NVIDIA device, TensorRT and cuda-bindings")


def check_models(config: Config) -> Iterator[CheckResult]:
    """Load and self-test the networks, as a node would."""
    try:
        with _use_temporary_cache():
            vision = VisionPipeline(config.get_vision_parameters(next(iter(config.cameras), "")))
    except InputError as error:
        yield CheckResult("models", DiagnosticLevel.ERROR, str(error), "correct the `vision` parameters, or reinstall")
        return
    for network, backend in vision.backends.items():
        yield CheckResult("models", DiagnosticLevel.OK, f"{network} passes its self-test on {backend}")
    for reason in vision.fallbacks:
        yield CheckResult("models", DiagnosticLevel.WARNING, f"a faster backend is not in use: {reason}")


def check_ros() -> Iterator[CheckResult]:
    """Check rclpy, the message package and the optional packages, if ROS is sourced."""
    distro = os.environ.get("ROS_DISTRO")
    if not distro:
        yield CheckResult("ROS", DiagnosticLevel.OK, "not sourced; only the live nodes need it")
        return
    if error_message := _get_import_error("import rclpy, marine_perception_msgs.msg"):
        yield CheckResult("ROS", DiagnosticLevel.ERROR, error_message, "`make ros`, then `source install/setup.bash`")
    else:
        yield CheckResult("ROS", DiagnosticLevel.OK, f"{distro}, with marine_perception_msgs built")
    for package, consequence in _OPTIONAL_PACKAGES.items():
        if not find_spec(package):
            suggested_fix = f"`sudo apt install ros-{distro}-{package.replace('_', '-')}`"
            yield CheckResult("ROS", DiagnosticLevel.WARNING, f"without {package}, {consequence}", suggested_fix)
    statement = "import cv_bridge; cv_bridge.CvBridge().encoding_to_dtype_with_channels('bgr8')"
    if find_spec("cv_bridge") and (error_message := _get_import_error(statement)):
        suggested_fix = "keep the NumPy and OpenCV major versions that it was built for; `make ros` does"
        yield CheckResult(
            "ROS",
            DiagnosticLevel.WARNING,
            f"cv_bridge does not work, so there is no overlay: {error_message}",
            suggested_fix,
        )


def check_dds(frame_bytes: int = FULL_HD_BYTES, receive_limit_path: Path = RECEIVE_LIMIT_PATH) -> Iterator[CheckResult]:
    """Check that DDS can deliver raw frames of `frame_bytes`. `receive_limit_path` holds net.core.rmem_max."""
    frame_description = f"a frame of {frame_bytes / 1e6:.1f} MB"
    if receive_limit_path.exists() and (limit_bytes := int(receive_limit_path.read_text())) < frame_bytes:
        buffer_bytes = 1 << (2 * frame_bytes).bit_length()
        suggested_fix = (
            f"`sudo sysctl -w net.core.rmem_max={buffer_bytes} net.core.rmem_default={buffer_bytes}`, "
            "or send compressed frames"
        )
        message = (
            f"the kernel's receive buffer ({limit_bytes // 1024} KiB) cannot hold {frame_description} from another host"
        )
        yield CheckResult("DDS", DiagnosticLevel.WARNING, message, suggested_fix)
    middleware = os.environ.get("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")
    if "fastrtps" not in middleware:
        yield CheckResult("DDS", DiagnosticLevel.OK, f"{middleware} is in use; config/fastdds.xml does not apply to it")
        return
    if (
        _SHARED_MEMORY_DIRECTORY.is_dir()
        and (free_bytes := shutil.disk_usage(_SHARED_MEMORY_DIRECTORY).free) < _MIN_SHARED_MEMORY_BYTES
    ):
        suggested_fix = "run a container with --ipc=host; `fastdds shm clean` frees what killed processes left"
        yield CheckResult(
            "DDS",
            DiagnosticLevel.WARNING,
            f"{_SHARED_MEMORY_DIRECTORY} has only {free_bytes >> 20} MiB free",
            suggested_fix,
        )
    profile = next(filter(None, map(os.environ.get, _PROFILE_VARIABLES)), "")
    suggested_fix = f"set {_PROFILE_VARIABLES[0]} to config/fastdds.xml for the camera's driver"
    if not profile:
        yield CheckResult(
            "DDS",
            DiagnosticLevel.WARNING,
            f"with no profile, {frame_description} sent best-effort is often lost",
            suggested_fix,
        )
    elif not Path(profile).is_file():
        yield CheckResult("DDS", DiagnosticLevel.ERROR, f"the Fast DDS profile {profile} does not exist", suggested_fix)
    else:
        yield CheckResult("DDS", DiagnosticLevel.OK, f"the Fast DDS profile is {profile}")


def _get_import_error(statement: str) -> str:
    """Run `statement` in a subprocess, as a binary built for another NumPy can crash. Return its error or ""."""
    process = subprocess.run([sys.executable, "-c", statement], capture_output=True, text=True, check=False)
    return (process.stderr.strip().splitlines() or ["the import crashes"])[-1] if process.returncode else ""


@contextmanager
def _use_temporary_cache() -> Iterator[None]:
    """Read compiled networks from the user's cache, and write new ones to a temporary directory."""
    compiled_paths = list(get_cache_directory().glob("*.compiled"))
    previous_cache_home = os.environ.get("XDG_CACHE_HOME", "")
    with TemporaryDirectory() as temporary_directory:
        os.environ["XDG_CACHE_HOME"] = temporary_directory
        try:
            get_cache_directory().mkdir()
            for path in compiled_paths:
                (get_cache_directory() / path.name).symlink_to(path)
            yield
        finally:
            os.environ["XDG_CACHE_HOME"] = previous_cache_home
