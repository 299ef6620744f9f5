"""Decodes raw and compressed images to (height, width, 3) uint8 BGR, without ROS or cv_bridge."""

import io
import re
import warnings
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from marine_perception.errors import InputError

MAX_PIXELS = 120_000_000
_JPEG_END_MARKER = b"\xff\xd9"
# The smallest value range that is stretched to 8 bits. Stretching less would amplify the noise of a covered lens.
_MIN_INTEGER_RANGE = 64
_MIN_FLOAT_RANGE = 1e-3
_STRETCH_PERCENTILES = (0.1, 99.9)
_MAX_STRETCHED_FRACTION = 0.25  # of the full scale; a gray image with a wider range is only scaled


class _Encoding(NamedTuple):
    sample_type: str  # a NumPy type code without byte order
    channel_count: int
    conversion: int | None  # OpenCV's conversion code to BGR


# OpenCV names a Bayer pattern from the second row and column, ROS from the first.
_BAYER_CONVERSIONS = {
    "rggb": cv2.COLOR_BayerBG2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}
_LAYOUTS = {  # channel count and conversion
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    **{f"bayer_{pattern}": (1, conversion) for pattern, conversion in _BAYER_CONVERSIONS.items()},
}
_PLANAR_CONVERSIONS = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
_SAMPLE_TYPES = {"8u": "u1", "16u": "u2", "16s": "i2", "32f": "f4"}
_DEFAULT_LAYOUTS = {1: "mono", 3: "bgr", 4: "bgra"}  # by channel count, for encodings such as 8UC3

ENCODINGS: dict[str, _Encoding] = {
    **{f"{name}{bits}": _Encoding(f"u{bits // 8}", *layout) for name, layout in _LAYOUTS.items() for bits in (8, 16)},
    **{
        f"{depth}c{channel_count}": _Encoding(sample_type, *_LAYOUTS[name])
        for depth, sample_type in _SAMPLE_TYPES.items()
        for channel_count, name in _DEFAULT_LAYOUTS.items()
    },
    **dict.fromkeys(("yuv422", "uyvy"), _Encoding("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Encoding("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    **{name: _Encoding("u1", 1, conversion) for name, conversion in _PLANAR_CONVERSIONS.items()},
}


def decode_message(message: Any, encoding: str = "") -> NDArray[np.uint8]:
    """Decode a sensor_msgs Image or CompressedImage from rclpy or a bag. `encoding` overrides an Image's own."""
    if hasattr(message, "format"):
        return decode_compressed(message.data, message.format)
    return decode_raw(
        message.data, message.width, message.height, encoding or message.encoding, message.step, message.is_bigendian
    )


def get_encoding_warning(encoding: str) -> str | None:
    """Return a warning if `encoding` suggests a thermal camera, and otherwise None."""
    properties = ENCODINGS.get(encoding.strip().lower())
    if properties and properties.sample_type != "u1" and properties.conversion == cv2.COLOR_GRAY2BGR:
        return (
            f"{encoding} frames may be thermal, and the model was trained on daylight images: expect missed detections"
        )
    return None


def decode_raw(
    data: Any, width: int, height: int, encoding: str, step: int = 0, is_big_endian: bool = False
) -> NDArray[np.uint8]:
    """Decode the fields of a sensor_msgs Image.

    Args:
        data: Any buffer. Unpadded bgr8 is returned as a view of it.
        width: Pixels.
        height: Pixels.
        encoding: A key of ENCODINGS, in any case.
        step: Bytes per row, or 0 for no padding.
        is_big_endian: The byte order of samples wider than 8 bits.
    """
    name = encoding.strip().lower()
    if name not in ENCODINGS:
        raise InputError(f"unknown image encoding {encoding!r}; set inputs.encoding, for example to bgr8")
    validate_image_size(width, height)
    sample_type, channel_count, conversion = ENCODINGS[name]
    dtype = np.dtype((">" if is_big_endian else "<") + sample_type)
    row_count = height * 3 // 2 if name in _PLANAR_CONVERSIONS else height
    row_bytes = width * channel_count * dtype.itemsize
    step = step or row_bytes
    buffer = np.frombuffer(data, np.uint8)
    if step < row_bytes or buffer.size < step * (row_count - 1) + row_bytes:
        raise InputError(f"{buffer.size} bytes with step {step} are too few for a {width}x{height} {encoding} image")
    unpadded = np.ascontiguousarray(np.ndarray((row_count, row_bytes), np.uint8, buffer, strides=(step, 1)))
    pixels = unpadded.view(dtype).astype(sample_type, copy=False).reshape(row_count, width, channel_count)
    return _convert_to_bgr(pixels, conversion)


def decode_compressed(data: Any, image_format: str = "") -> NDArray[np.uint8]:
    """Decode a CompressedImage's data. `image_format` is its format field, such as "bayer_rggb8; png compressed"."""
    pixels = _decompress_image(data, f"not a complete JPEG or PNG image (format {image_format!r})", is_file=False)
    image_format = image_format.strip().lower()
    if pixels.ndim == 2:
        bayer_match = re.match(r"bayer_(\w{4})", image_format)
        return _convert_to_bgr(
            pixels, _BAYER_CONVERSIONS.get(bayer_match[1] if bayer_match else "", cv2.COLOR_GRAY2BGR)
        )
    return _convert_to_bgr(pixels, cv2.COLOR_RGB2BGR if re.search(r"compressed rgb\d+$", image_format) else None)


def decode_image_file(data: bytes) -> NDArray[np.uint8]:
    """Decode the bytes of an image file, and apply its EXIF orientation."""
    pixels = _decompress_image(data, "not a complete image in a known format", is_file=True)
    return _convert_to_bgr(pixels, cv2.COLOR_GRAY2BGR if pixels.ndim == 2 else None)


def validate_image_size(width: int, height: int) -> None:
    """Raise InputError if an image of this size in pixels is empty or larger than MAX_PIXELS."""
    if width <= 0 or height <= 0:
        raise InputError(f"the image is empty ({width}x{height})")
    if width * height > MAX_PIXELS:
        raise InputError(f"a {width}x{height} image exceeds the limit of {MAX_PIXELS // 10**6} megapixels")


def _decompress_image(data: Any, error_message: str, *, is_file: bool) -> NDArray[Any]:
    # A camera's calibration refers to its sensor's rows, so its frames are never rotated.
    flags = 0 if is_file else cv2.IMREAD_IGNORE_ORIENTATION
    try:
        # Validate the header first: a small file, or a PNG with a corrupt length, can make OpenCV allocate gigabytes.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            stream = io.BytesIO(data)
            lazy_image = Image.open(stream)
            validate_image_size(*lazy_image.size)
            # Older OpenCV pads a truncated JPEG with gray. Only files are checked, as some cameras omit the marker.
            if is_file and lazy_image.format == "JPEG" and data.rfind(_JPEG_END_MARKER) < stream.tell():
                raise InputError(error_message)
            lazy_image.verify()
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | flags)
    except Image.DecompressionBombError:
        raise InputError(f"the image exceeds the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError, SyntaxError, IndexError, cv2.error):
        pixels = None
    if pixels is None:
        raise InputError(error_message)
    return pixels


def _convert_to_bgr(pixels: NDArray[Any], conversion: int | None) -> NDArray[np.uint8]:
    if pixels.dtype != np.uint8:
        if conversion in (cv2.COLOR_BGRA2BGR, cv2.COLOR_RGBA2BGR):  # an opaque alpha would be the maximum value
            pixels = pixels[..., :3]
            conversion = cv2.COLOR_RGB2BGR if conversion == cv2.COLOR_RGBA2BGR else None
        pixels = _convert_to_uint8(pixels, is_gray=conversion == cv2.COLOR_GRAY2BGR)
    try:
        return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)
    except cv2.error:
        raise InputError(f"width {pixels.shape[1]} and row count {len(pixels)} are invalid for this encoding") from None


def _convert_to_uint8(pixels: NDArray[Any], is_gray: bool) -> NDArray[np.uint8]:
    """Scale the bits in use to 8, and stretch the narrow value range of a thermal image."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
        low = min(float(pixels.min()), 0.0)
        high = max(float(pixels.max()), 1.0)
        min_range = _MIN_FLOAT_RANGE
    else:
        low = 0.0
        high = float(2 ** max(8, int(pixels.max()).bit_length()) - 1)
        min_range = _MIN_INTEGER_RANGE
    if is_gray:
        low_percentile, high_percentile = np.percentile(pixels[::4, ::4].astype(np.float64), _STRETCH_PERCENTILES)
        if high_percentile - low_percentile < (high - low) * _MAX_STRETCHED_FRACTION:
            low = low_percentile
            high = high_percentile
    scale = 255 / max(high - low, min_range)
    return np.asarray(cv2.addWeighted(pixels, scale, pixels, 0, -low * scale, dtype=cv2.CV_8U), np.uint8)
