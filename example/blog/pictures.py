"""Generated landscapes, so that the image library needs no photographs."""

import math
import random
from io import BytesIO

from PIL import Image, ImageDraw, ImageOps

# Drawn at twice the size and reduced, which smooths the edges.
WIDTH, HEIGHT = 1920, 1080
RIDGES = 5

# The sky's top, the horizon, the sun, the nearest ridge, and how rugged the land is.
SCENES = {
    "Harbour at dawn": ("#35507e", "#ffc9a0", "#fff3d6", "#14304f", 0.25),
    "Hills in spring": ("#6db7e8", "#eef8dc", "#fffbe6", "#1f6b45", 0.7),
    "Dunes at noon": ("#4aa3c7", "#ffe9bd", "#ffffff", "#b45f24", 0.55),
    "Mountains at dusk": ("#2b1f5c", "#ff9d7a", "#ffe2a8", "#21153f", 1.7),
    "Valley in autumn": ("#7ba3b8", "#ffe3b0", "#fff8e1", "#7a2a18", 1.0),
    "Moor by moonlight": ("#070d2b", "#56729f", "#f1f4ff", "#060b1e", 0.6),
    "Glacier in winter": ("#86b4dc", "#fbfdff", "#fff7dd", "#35648f", 1.5),
    "Lavender fields": ("#7f8fd6", "#ffe0e0", "#fffaf0", "#4a2a80", 0.4),
}


def landscape(title):
    """Return one of the scenes as a JPEG file's bytes, the same each time."""
    top, horizon, sun, land, rugged = SCENES[title]
    chance = random.Random(title)
    sky = Image.linear_gradient("L").resize((WIDTH, HEIGHT))
    picture = ImageOps.colorize(sky, top, horizon, whitepoint=140)
    draw = ImageDraw.Draw(picture, "RGBA")

    centre = (WIDTH * chance.uniform(0.2, 0.8), HEIGHT * chance.uniform(0.24, 0.36))
    for radius in range(300, 90, -6):
        draw.circle(centre, radius, fill=f"{sun}05")
    draw.circle(centre, 90, fill=sun)

    haze = ImageOps.colorize(Image.linear_gradient("L"), horizon, land)
    for ridge in range(RIDGES):
        waves = [(chance.uniform(0.8, 1.3) * 2**n / 330, chance.uniform(0, math.tau), 55 / 2.1**n) for n in range(4)]
        level = HEIGHT * (0.52 + 0.095 * ridge)
        crest = [
            (x, level + rugged * sum(size * math.sin(x * rate + phase) for rate, phase, size in waves))
            for x in range(0, WIDTH + 1, 4)
        ]
        draw.polygon([*crest, (WIDTH, HEIGHT), (0, HEIGHT)], fill=haze.getpixel((0, 255 * (ridge + 1) // RIDGES)))

    file = BytesIO()
    picture.reduce(2).save(file, "JPEG", quality=88)
    return file.getvalue()
