import io
import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from marine_perception.errors import InputError
from marine_perception.io.image_decoding import (
    ENCODINGS,
    decode_compressed,
    decode_image_file,
    decode_message,
    decode_raw,
    get_encoding_warning,
)

NOISE = np.random.default_rng(0).integers(0, 256, (12, 1000, 3), np.uint8)
COLOR_BARS = np.repeat([[(0, 0, 255), (0, 255, 0), (255, 0, 0), (255, 255, 255), (0, 0, 0)]], 8, 1).repeat(4, 0)


def encode_image(pixels, image_format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def create_red_mosaic(pattern, max_value):
    tile = np.array([max_value if color == "r" else 0 for color in pattern]).reshape(2, 2)
    return np.tile(tile, (8, 8))


def test_decode_raw_padded_rows_give_unpadded_pixels():
    padded = np.full((12, 3008), 77, np.uint8)
    padded[:, :3000] = NOISE.reshape(12, -1)
    assert np.array_equal(decode_raw(padded.tobytes(), 1000, 12, "bgr8", 3008), NOISE)


def test_decode_raw_unpadded_bgr_is_not_copied():
    assert np.shares_memory(decode_raw(NOISE, 1000, 12, "bgr8", 3000), NOISE)


@pytest.mark.parametrize(("encoding", "order"), [("rgb8", [2, 1, 0]), ("bgra8", [0, 1, 2, 0]), ("8UC3", [0, 1, 2])])
def test_decode_raw_any_channel_order_gives_bgr(encoding, order):
    assert np.array_equal(decode_raw(NOISE[..., order].tobytes(), 1000, 12, encoding), NOISE)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize(("bits", "max_value"), [(8, 255), (16, 65535), (16, 4095)])
def test_decode_raw_any_bayer_pattern_preserves_red(pattern, bits, max_value):
    data = create_red_mosaic(pattern, max_value).astype(f"<u{bits // 8}").tobytes()
    assert decode_raw(data, 16, 16, f"bayer_{pattern}{bits}")[8, 8].tolist() == [0, 0, 255]


def test_decode_compressed_bayer_image_is_demosaiced():
    data = encode_image(create_red_mosaic("grbg", 255).astype(np.uint8), "PNG")
    assert decode_compressed(data, "bayer_grbg8; png compressed ")[8, 8].tolist() == [0, 0, 255]


def encode_yuv422_bars(luma_first):
    blue, green, red = np.moveaxis(COLOR_BARS / 255, -1, 0)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    chroma = np.where(np.arange(40) % 2, (red - luma) / 1.402, (blue - luma) / 1.772)
    planes = [16 + 219 * luma, 128 + 224 * chroma]
    return np.stack(planes if luma_first else planes[::-1], -1).round().astype(np.uint8).tobytes()


@pytest.mark.parametrize("encoding", ["yuv422", "uyvy", "yuv422_yuy2", "yuyv"])
def test_decode_raw_yuv422_aliases_give_same_colors(encoding):
    data = encode_yuv422_bars(luma_first=encoding in ("yuv422_yuy2", "yuyv"))
    assert np.abs(decode_raw(data, 40, 4, encoding) - COLOR_BARS).max() <= 2


def test_decode_message_encoding_override_corrects_colors():
    message = SimpleNamespace(
        data=encode_yuv422_bars(True), width=40, height=4, encoding="yuv422", step=80, is_bigendian=0
    )
    assert np.abs(decode_message(message) - COLOR_BARS).max() > 100
    assert np.abs(decode_message(message, "yuyv") - COLOR_BARS).max() <= 2


@pytest.mark.parametrize("encoding", ["mono16", "16UC1"])
@pytest.mark.parametrize("order", "<>")
def test_decode_raw_thermal_range_is_stretched_with_warning(encoding, order):
    ramp = np.tile(np.linspace(7800, 8200, 400), (8, 1)).astype(f"{order}u2")
    gray = decode_raw(ramp.tobytes(), 400, 8, encoding, 800, order == ">")[0, :, 0].astype(int)
    assert np.abs(gray - np.linspace(0, 255, 400)).max() < 4
    assert "daylight" in get_encoding_warning(encoding)
    assert get_encoding_warning("8UC1") is None


def test_decode_raw_covered_lens_noise_is_not_stretched():
    noise = np.random.default_rng(0).integers(1000, 1004, (32, 32)).astype("<u2")
    assert decode_raw(noise.tobytes(), 32, 32, "mono16").max() < 16


def test_exif_orientation_applies_to_files_but_not_camera_frames():
    upright = np.zeros((40, 20, 3), np.uint8)
    upright[:10] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode_image(np.rot90(upright), "JPEG", exif=exif, quality=100)
    assert np.abs(decode_image_file(data).astype(int) - upright).max() < 8
    assert decode_compressed(data).shape == (20, 40, 3)


def test_decode_image_file_gray_16_bit_and_alpha_give_same_image():
    gray = NOISE[..., 0]
    expected = np.dstack([gray] * 3)
    for pixels in (gray, gray.astype(np.uint16) * 257, expected.astype(np.uint16) * 257, np.dstack([gray] * 4)):
        assert np.array_equal(decode_image_file(cv2.imencode(".png", pixels)[1].tobytes()), expected)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
def test_decode_image_file_truncated_data_is_rejected(image_format):
    data = encode_image(NOISE.reshape(120, 100, 3), image_format)
    with pytest.raises(InputError, match="not a complete"):
        decode_image_file(data[: len(data) // 2])


@pytest.mark.parametrize("side_px", [12_000, 60_000])
def test_decode_image_file_oversized_header_is_rejected(side_px):
    data = bytearray(encode_image(NOISE, "PNG"))
    data[16:24] = struct.pack(">II", side_px, side_px)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="megapixels"):
        decode_image_file(bytes(data))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from([*ENCODINGS, "h264"]), *[st.integers(0, 6)] * 2, st.integers(0, 40), st.binary(max_size=300))
def test_decode_raw_random_input_gives_stated_size_or_input_error(encoding, width, height, step, data):
    try:
        image = decode_raw(data, width, height, encoding, step)
    except InputError:
        return
    assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)
