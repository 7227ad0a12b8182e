"""Play the same episode with several runs, and save the videos side by side as one GIF."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

import mcpjax
from mcpjax.reports.rendering.encoding import save_gif


def frames_of(run: str, steps: int, **options: object) -> list[tuple[np.ndarray, float]]:
    """Return each frame, and the seconds for which it shows."""
    with tempfile.TemporaryDirectory() as scratch:
        mcpjax.render(run, path := Path(scratch, "run.gif"), steps=steps, overlay=False, **options)
        with Image.open(path) as video:
            frames = ImageSequence.Iterator(video)
            return [(np.array(x.convert("RGB")), x.info["duration"] / 1000) for x in frames]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, nargs=2, default=(240, 200))
    parser.add_argument("--every", type=int, default=2, help="keep one frame in so many")
    given = parser.parse_args()
    videos = [frames_of(x, given.steps, seed=given.seed, size=given.size) for x in given.runs]
    longest = max(videos, key=len)
    # An episode that ends early keeps its last frame.
    rows = zip(*(itertools.chain(x, itertools.repeat(x[-1])) for x in videos), strict=False)
    kept = itertools.islice(rows, 0, len(longest), given.every)
    pictures = (Image.fromarray(np.hstack([pixels for pixels, _ in row])) for row in kept)
    save_gif(pictures, given.out, given.every * np.mean([seconds for _, seconds in longest]))


if __name__ == "__main__":
    main()
