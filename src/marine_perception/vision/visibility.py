"""Classify a camera's visibility: clear, hazy, dark, glare, blinded or frozen."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from marine_perception.parameters import Parameters
from marine_perception.vision.results import Horizon, Visibility, VisibilityCondition

THUMBNAIL_SIDE_PX = 160
DARK_CHANNEL_KERNEL = np.ones((15, 15), np.uint8)
VERTICAL_GRADIENT_KERNEL = np.ones((5, 1), np.uint8)
HORIZON_MARGIN_FRACTION = 0.1  # of the frame's height, on each side
DISTANT_ROW_RANGE = (0.1, 0.8)  # of the height; the rest is often an overlay, our own deck or the near shore
CAPTION_FRACTION = 0.1  # of the height, at the top and the bottom, where a recorder writes its clock
TYPICAL_EDGE_CONTRAST = 0.27
EDGE_CONTRAST_WEIGHT = 0.5
MISSING_HORIZON_CONTRASTS = (0.02, 0.08)
SATURATED_LEVEL = 253
MIN_DETAIL_LEVELS = 3  # gray levels
HYSTERESIS_RATIO = 0.85  # a condition ends when its statistic is this far back past the threshold
MIN_BLOOM_FRACTION = 0.04  # of the pixels, saturated
MAX_SHADOW_RATIO = 0.35  # to the airlight


class VisibilityParameters(Parameters):
    """The thresholds for the hazy, dark, glare and frozen conditions."""

    hazy_above: float = Field(
        default=0.43, gt=0, le=1, description="A frame is hazy once the haze estimate (0 to 1) exceeds this."
    )
    dark_below: float = Field(
        default=45, ge=0, le=255, description="A frame is dark when 90% of its pixels are below this gray level."
    )
    glare_above: float = Field(
        default=0.35,
        gt=0,
        le=1,
        description="The fraction of saturated pixels, just below the horizon or else in the frame, that is glare.",
    )
    smoothing_s: float = Field(default=1.0, gt=0, le=60, description="Time constant over which frames are averaged.")
    frozen_after_s: float = Field(
        default=1.0, gt=0, le=3600, description="A camera that repeats one image for this long is frozen."
    )


@dataclass(frozen=True)
class ImageStatistics:
    """The statistics of one frame, before smoothing."""

    haze: float
    brightness: float  # the 90th percentile of the gray levels
    glare_fraction: float  # saturated pixels just below the horizon if it is known, else in the frame
    has_bloom: bool  # a saturated source together with deep shadows, which haze would have brightened
    is_blank: bool


class VisibilityClassifier:
    """Classify one camera's frames, with smoothing and hysteresis. The first frame after `reset` is not smoothed."""

    def __init__(self, parameters: VisibilityParameters | None = None) -> None:
        self.parameters = parameters or VisibilityParameters()
        self.reset()

    def reset(self) -> None:
        """Discard the state from earlier frames."""
        self._stamp = -math.inf
        self._last_change_time = -math.inf
        self._thumbnail = np.empty(0, np.uint8)
        self._smoothed: NDArray[np.float64] | None = None
        self._is_hazy = False
        self._is_dark = False
        self._has_glare = False

    def update(self, image: NDArray[np.uint8], stamp: float, horizon: Horizon | None = None) -> Visibility:
        """Classify a BGR frame captured at `stamp` seconds. `horizon` is in the rows of `image`."""
        if stamp < self._stamp:
            self.reset()
        thumbnail = _create_thumbnail(image)
        if not np.array_equal(_crop_captions(thumbnail), _crop_captions(self._thumbnail)):
            self._last_change_time = stamp
        elapsed_s = stamp - self._stamp
        self._stamp = stamp
        self._thumbnail = thumbnail
        scale = thumbnail.shape[0] / image.shape[0]
        statistics = _compute_statistics(
            thumbnail, None if horizon is None else (horizon[0] * scale, horizon[1] * scale)
        )
        if statistics.is_blank:
            self._smoothed = None
            return Visibility(VisibilityCondition.BLINDED, 1.0)
        haze = self._update_conditions(statistics, elapsed_s)
        if stamp - self._last_change_time >= self.parameters.frozen_after_s:
            return Visibility(VisibilityCondition.FROZEN, haze)
        if self._is_dark:
            return Visibility(VisibilityCondition.DARK, haze)
        if self._has_glare:
            return Visibility(VisibilityCondition.GLARE, haze)
        return Visibility(VisibilityCondition.HAZY if self._is_hazy else VisibilityCondition.CLEAR, haze)

    def _update_conditions(self, statistics: ImageStatistics, elapsed_s: float) -> float:
        """Update the hazy, dark and glare flags, and return the smoothed haze."""
        parameters = self.parameters
        measured = np.array([statistics.haze, statistics.brightness, statistics.glare_fraction, statistics.has_bloom])
        if self._smoothed is None or elapsed_s == 0:  # a repeated stamp must not keep an old classification
            self._smoothed = measured
        self._smoothed = measured + math.exp(-elapsed_s / parameters.smoothing_s) * (self._smoothed - measured)
        haze, brightness, glare_fraction, bloom = self._smoothed.tolist()
        self._is_hazy = haze > parameters.hazy_above * (HYSTERESIS_RATIO if self._is_hazy else 1)
        self._is_dark = brightness * (HYSTERESIS_RATIO if self._is_dark else 1) < parameters.dark_below
        glare_ratio = HYSTERESIS_RATIO if self._has_glare else 1
        self._has_glare = glare_fraction > parameters.glare_above * glare_ratio or (
            self._is_hazy and bloom > 0.5 * glare_ratio
        )
        return haze


def _create_thumbnail(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Two gradient, since OpenCV averages areas quickly only by whole factors."""
    scale = THUMBNAIL_SIDE_PX / max(image.shape[:2])
    width = max(round(image.shape[1] * scale), 1)
    height = max(round(image.shape[0] * scale), 1)
    doubled = cv2.resize(image, (2 * width, 2 * height))
    return np.asarray(cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _crop_captions(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    margin = int(CAPTION_FRACTION * len(image))
    return image[margin : len(image) - margin]


def _compute_statistics(thumbnail: NDArray[np.uint8], horizon: Horizon | None) -> ImageStatistics:
    gray = np.asarray(cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY), np.uint8)
    shadow, brightness, airlight = _compute_gray_quantiles(gray, (0.02, 0.9, 0.95))
    airlight = max(airlight, 1)
    haze = _estimate_haze(thumbnail, gray, airlight)
    saturated = gray >= SATURATED_LEVEL
    saturated_fraction = int(np.count_nonzero(saturated)) / gray.size
    glare_fraction = saturated_fraction

    height, width = gray.shape
    if horizon is not None and 0 < (horizon[0] + horizon[1]) / 2 < height - 1:
        horizon_rows = np.linspace(horizon[0], horizon[1], width).round().astype(int)
        margin = max(round(HORIZON_MARGIN_FRACTION * height), 1)
        strip = np.clip(horizon_rows + np.arange(-margin, margin + 1)[:, None], 0, height - 1), np.arange(width)
        glare_fraction = float(saturated[strip][margin:].mean())
        gradient = cv2.morphologyEx(cv2.blur(gray, (5, 1)), cv2.MORPH_GRADIENT, VERTICAL_GRADIENT_KERNEL)
        # A missing horizon implies haze, however dark own deck is. A sharp one does not exclude it: from a low camera,
        # all water beyond 1 km lies within 2 pixels of the horizon.
        contrast = np.median(gradient[strip].max(0)) / airlight
        haze = max(haze, float(np.interp(contrast, MISSING_HORIZON_CONTRASTS, (0.8, 0))))

    cropped = _crop_captions(gray)
    detail = cv2.absdiff(cv2.blur(cropped, (3, 3)), cv2.blur(cropped, (9, 9)))
    is_blank = bool(detail.max() < MIN_DETAIL_LEVELS or shadow >= SATURATED_LEVEL)
    has_bloom = saturated_fraction > MIN_BLOOM_FRACTION and shadow < MAX_SHADOW_RATIO * airlight
    return ImageStatistics(haze, brightness, glare_fraction, has_bloom, is_blank)


def _estimate_haze(thumbnail: NDArray[np.uint8], gray: NDArray[np.uint8], airlight: int) -> float:
    """Estimate one minus the transmission as the mean dark channel over the airlight (the dark-channel prior).

    A bright sky and sea also raise that ratio, so it is corrected by the median of each column's strongest edge.
    """
    blue, green, red = cv2.split(thumbnail)
    dark_channel = cv2.erode(cv2.min(cv2.min(blue, green), red), DARK_CHANNEL_KERNEL)
    top, bottom = (round(fraction * len(gray)) for fraction in DISTANT_ROW_RANGE)
    edge = np.median(cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, VERTICAL_GRADIENT_KERNEL)[top:bottom].max(0))
    haze = cv2.mean(dark_channel)[0] / airlight + EDGE_CONTRAST_WEIGHT * (TYPICAL_EDGE_CONTRAST - edge / airlight)
    return float(np.clip(haze, 0, 1))


def _compute_gray_quantiles(gray: NDArray[np.uint8], quantiles: tuple[float, ...]) -> list[int]:
    cumulative = cv2.calcHist([gray], [0], None, [256], [0, 256]).cumsum()
    return np.searchsorted(cumulative, np.multiply(quantiles, gray.size)).tolist()
