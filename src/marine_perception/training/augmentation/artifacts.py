"""Camera artifacts that a small-object detector would otherwise mistake for boats."""

import string
from random import Random

import cv2
import numpy as np

from marine_perception.training.augmentation.canvas import Canvas
from marine_perception.training.augmentation.mosaic import sample_log_uniform

_OVERLAY_CHARACTERS = string.digits * 3 + string.ascii_letters + ":-/.  "
_FONT_COUNT = 5  # OpenCV's first Hershey fonts


def draw_text_overlay(canvas: Canvas, random: Random) -> None:
    """Draw random text near the top or bottom edge, like a camera's timestamp or name."""
    height, width = canvas.image.shape[:2]
    text = "".join(random.choices(_OVERLAY_CHARACTERS, k=random.randint(3, 22)))
    x = random.randrange(width - 30)
    y = int(height * random.choice((random.uniform(0.02, 0.2), random.uniform(0.8, 1))))
    font = random.randrange(_FONT_COUNT)
    font_scale = sample_log_uniform(random, 0.25, 1.2)
    thickness = 1 + int(font_scale * random.uniform(0, 2.5))
    gray_level = random.choice((255, 230, 200, 20))
    has_border = random.randrange(2) == 0
    if has_border:
        cv2.putText(canvas.image, text, (x, y), font, font_scale, (255 - gray_level,) * 3, thickness + 2, cv2.LINE_AA)
    cv2.putText(canvas.image, text, (x, y), font, font_scale, (gray_level,) * 3, thickness, cv2.LINE_AA)


def apply_jpeg_compression(canvas: Canvas, random: Random) -> None:
    """Encode and decode the image as a JPEG of random quality."""
    encoded = cv2.imencode(".jpg", canvas.image, [cv2.IMWRITE_JPEG_QUALITY, random.randint(30, 85)])[1]
    canvas.image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)


def reduce_resolution(canvas: Canvas, random: Random) -> None:
    """Downscale, compress and upscale the image, as the horizon ROI of a small frame is upscaled."""
    height, width = canvas.image.shape[:2]
    scale = random.uniform(0.45, 0.75)
    canvas.image = np.asarray(cv2.resize(canvas.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    if random.random() < 0.5:
        apply_jpeg_compression(canvas, random)
    canvas.image = np.asarray(cv2.resize(canvas.image, (width, height)), np.uint8)
