"""Draw small photos of three kinds of fruit, in a folder for each: `python make_photos.py OUT`.

OUT/train gets 40 of each kind, and OUT/test 20.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"lemon": (240, 220, 60), "lime": (70, 180, 60), "plum": (110, 40, 130)}
SIZE = 160, 120


def photo(colour: tuple[int, ...], random: np.random.Generator) -> Image.Image:
    """Return one fruit, somewhere on a speckled table."""
    table = random.normal(random.uniform(90, 170), 12, (SIZE[1], SIZE[0], 3))
    image = Image.fromarray(table.clip(0, 255).astype(np.uint8))
    centre = random.uniform(0.4, 0.6, 2) * SIZE
    radii = random.uniform(35, 55, 2)
    shade = np.add(colour, random.integers(-15, 16, 3)).tolist()
    ImageDraw.Draw(image).ellipse([*(centre - radii), *(centre + radii)], tuple(shade))
    return image


def main(root: Path) -> None:
    random = np.random.default_rng(0)
    for part, count in (("train", 40), ("test", 20)):
        for name, colour in COLOURS.items():
            folder = root / part / name
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(count):
                photo(colour, random).save(folder / f"{number}.jpg")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
