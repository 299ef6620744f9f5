"""Antialiased text as cached images, in the font that Pillow embeds. OpenCV's fonts have no degree sign."""

import unicodedata
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from marine_perception.visualization.colors import Color

TextLine = tuple[str, Color]

# Glyphs are rasterized once at this size and scaled down, which avoids the uneven spacing of hinted small text.
_GLYPH_FONT_SIZE_PX = 64
_GLYPH_HEIGHT_PX = 80
_GLYPH_BASELINE_PX = 62
_GLYPH_STROKE_PX = 1  # thickens the strokes, so that they survive video compression
_LETTER_SPACING_PX = 2
_HYPHEN_SPACING_PX = 9  # or the two hyphens of a flag merge into a dash
_SPACE_WIDTH_PX = 19
_NON_ASCII_GLYPHS = "°·"
_PANEL_PADDING_X = 0.35  # of the font size
_PANEL_PADDING_Y = 0.12


@lru_cache(maxsize=512)
def render_text_mask(text: str, font_size_px: int) -> NDArray[np.uint8]:
    """Return the opacity [height, width] of one line of `text`, from 0 to 255. Callers must not modify it."""
    characters = [character for character in unicodedata.normalize("NFD", text) if not unicodedata.combining(character)]
    glyphs = np.hstack([_render_glyph(character) for character in characters or " "])
    scale = font_size_px / _GLYPH_FONT_SIZE_PX
    size = max(round(glyphs.shape[1] * scale), 1), max(round(_GLYPH_HEIGHT_PX * scale), 1)
    return np.asarray(cv2.resize(glyphs, size, interpolation=cv2.INTER_AREA), np.uint8)


@lru_cache(maxsize=256)
def render_text_panel(lines: tuple[TextLine, ...], background: Color, font_size_px: int) -> NDArray[np.uint8]:
    """Return a BGR image [height, width, 3] of left-aligned `lines` on `background`. Callers must not modify it."""
    masks = [render_text_mask(text, font_size_px) for text, _ in lines]
    padding_x = round(_PANEL_PADDING_X * font_size_px)
    padding_y = round(_PANEL_PADDING_Y * font_size_px)
    line_height = masks[0].shape[0]
    width = max(mask.shape[1] for mask in masks) + 2 * padding_x
    panel = create_solid_image(len(lines) * line_height + 2 * padding_y, width, background)
    for index, (mask, (_, color)) in enumerate(zip(masks, lines, strict=True)):
        top = padding_y + index * line_height
        blend_color(panel[top : top + line_height, padding_x : padding_x + mask.shape[1]], mask, color)
    return panel


def create_solid_image(height: int, width: int, color: Color) -> NDArray[np.uint8]:
    """Return a BGR image [height, width, 3] of one color."""
    image = np.empty((height, width, 3), np.uint8)
    cv2.rectangle(image, (0, 0), (width, height), color, cv2.FILLED)
    return image


def blend_color(region: NDArray[np.uint8], opacity: NDArray[np.uint8], color: Color) -> None:
    """Blend `color` into `region` [height, width, 3] in place, by `opacity` [height, width] from 0 to 255."""
    weights = opacity.astype(np.float32) / 255
    height, width = opacity.shape
    region[:] = cv2.blendLinear(create_solid_image(height, width, color), region, weights, 1 - weights)


@lru_cache(maxsize=256)
def _render_glyph(character: str) -> NDArray[np.uint8]:
    if character.isspace():
        return np.zeros((_GLYPH_HEIGHT_PX, _SPACE_WIDTH_PX), np.uint8)
    if not (character.isascii() and character.isprintable()) and character not in _NON_ASCII_GLYPHS:
        return _render_glyph("?")
    font = ImageFont.load_default(_GLYPH_FONT_SIZE_PX)
    spacing_px = _HYPHEN_SPACING_PX if character == "-" else _LETTER_SPACING_PX
    image = Image.new("L", (round(font.getlength(character)) + spacing_px, _GLYPH_HEIGHT_PX))
    origin = spacing_px / 2, _GLYPH_BASELINE_PX
    ImageDraw.Draw(image).text(origin, character, fill=255, font=font, anchor="ls", stroke_width=_GLYPH_STROKE_PX)
    return np.asarray(image)
