"""Pictures into a file."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from mcpjax.runs.outputs import SIGNATURE

FRAMES_PER_PALETTE = 50


def save_gif(images: Iterable[Image.Image], path: Path, seconds_each: float) -> None:
    """A GIF counts in hundredths of a second, and browsers slow down a frame of less than two.

    So each begins at the hundredth nearest to its time, and one that comes too soon is left out.
    """
    kept, times, end = list[Image.Image](), list[int](), 0
    for step, image in enumerate(_quantized(iter(images))):
        start, end = end, round(100 * (step + 1) * seconds_each)
        if not times or start >= times[-1] + 2:
            kept.append(image)
            times.append(start)
    if end < times[-1] + 2 and kept[1:]:
        del kept[-1], times[-1]
    durations = (10 * np.diff([*times, end]).clip(2)).tolist()
    kept[0].save(
        path, save_all=True, append_images=kept[1:], duration=durations, loop=0, comment=SIGNATURE
    )


def _quantized(images: Iterator[Image.Image]) -> Iterator[Image.Image]:
    """Frames share a palette, or a still floor would flicker."""
    while some := list(islice(images, FRAMES_PER_PALETTE)):
        pixels = np.concatenate([np.asarray(image).reshape(-1, 3) for image in some])
        sample = pixels[np.random.default_rng(0).integers(len(pixels), size=(300, 300))]
        palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2000)
        yield from (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in some)


def save_mp4(images: Iterable[Image.Image], path: Path, seconds_each: float) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for image in images:
            if writer is None:
                writer = imageio_ffmpeg.write_frames(
                    path,
                    image.size,
                    fps=1 / seconds_each,
                    macro_block_size=2,
                    output_params=["-metadata", f"comment={SIGNATURE}"],
                )
                stack.enter_context(contextlib.closing(writer)).send(None)
            writer.send(image.tobytes())
