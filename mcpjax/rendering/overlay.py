"""What is written over a picture."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mcpjax.rendering.stage import Moment

BAR_COLOUR = (253, 231, 37)


def add_figures(image: Image.Image, moment: Moment, seconds: float) -> None:
    draw, unit = ImageDraw.Draw(image, "RGBA"), max(image.height // 24, 12)
    font = ImageFont.load_default(unit)
    text = f"{seconds:4.1f} s"
    if "heading" in moment:
        x, y = moment["heading"]
        text += f"   heading {round(math.degrees(math.atan2(y, x))) % 360}°"
    if "skill" in moment:
        text += f"   skill {np.round(moment['skill'].tolist(), 2)}"
    draw.rectangle((0, 0, image.width, 1.8 * unit), fill=(0, 0, 0, 170))
    draw.text((unit / 2, 0.3 * unit), text, font=font)
    if "takeover" in moment:
        left, right = image.width - 6.5 * unit, image.width - unit / 2
        draw.text((left - unit / 2, 0.3 * unit), "instinct", font=font, anchor="ra")
        draw.rectangle((left, 0.5 * unit, right, 1.3 * unit), outline=BAR_COLOUR)
        filled = left + (right - left) * moment["takeover"]
        draw.rectangle((left, 0.5 * unit, filled, 1.3 * unit), fill=BAR_COLOUR)
    if "gate_weights" in moment:
        weights = moment["gate_weights"]
        pitch = min(unit, image.width / 2 / len(weights))
        floor = image.height - unit / 2
        right = max((len(weights) + 1) * pitch, 7 * unit)
        draw.rectangle((0, floor - 4.6 * unit, right, image.height), fill=(0, 0, 0, 170))
        draw.text((unit / 2, floor - 4.4 * unit), "gate weights", font=font)
        for index, weight in enumerate(weights):
            left = unit / 2 + index * pitch
            bar = (left, floor - 3 * unit * weight, left + 0.8 * pitch, floor)
            draw.rectangle(bar, fill=BAR_COLOUR)


def add_map(image: Image.Image, path: np.ndarray) -> None:
    """The way so far, within -1 and 1: a camera that follows the robot hides where it goes."""
    draw, half = ImageDraw.Draw(image, "RGBA"), image.height / 6
    centre = np.array(image.size) - half
    draw.rectangle((*(centre - half), *image.size), fill=(0, 0, 0, 170))
    draw.line((centre + 0.9 * half * path * (1, -1)).ravel().tolist(), fill=BAR_COLOUR, width=2)
