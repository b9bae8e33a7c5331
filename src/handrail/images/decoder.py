"""This program reads an image on stdin. ``shrink`` and ``scale`` write a smaller one, and ``verify`` decodes it all.

A small file can make a decoder take minutes or gigabytes, and only a process of its own can be held to a limit.
It imports nothing of Django or Handrail, so it starts quickly.
"""

import sys
from io import BytesIO
from pkgutil import resolve_name
from typing import Any

SIDE = 320
MAX_BYTES = 8 * 1024
# Providers take 5 MB, but scale a longer side down themselves, and some clients refuse a reply of 1 MB.
SCALED_SIDE = 1568
MAX_SCALED_BYTES = 500 * 1024
MAX_PIXELS = 50_000_000
MAX_MEMORY = 512 * 1024 * 1024
MAX_SECONDS = {"shrink": 5, "scale": 20, "verify": 30}
# Not EPS, for which Pillow would run Ghostscript. AVIF is last, since an older Pillow stops at that name.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def shrink(data: bytes, side: int = SIDE, max_bytes: int = MAX_BYTES) -> bytes:
    """Return the first frame as WebP, upright and within these limits. By default it is a thumbnail."""
    # Left to find the WebP plugin, Pillow would import every plugin that it has.
    from PIL import Image, ImageOps, WebPImagePlugin  # noqa: F401

    image: Image.Image = Image.open(BytesIO(data), formats=FORMATS)
    image.draft(None, (side * 2, side * 2))
    _require_few_pixels(image)
    if image.mode.startswith("I;16"):
        # Converted as it is, all but the darkest grey would turn white.
        image = image.convert("I").point(lambda level: level / 256)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    image.thumbnail((side, side))
    image = ImageOps.exif_transpose(image)
    while True:
        for quality in (80, 55, 30):
            image.save(file := BytesIO(), "WEBP", quality=quality)
            if file.tell() <= max_bytes:
                return file.getvalue()
        image.thumbnail((max(image.size) * 3 // 4,) * 2)


def scale(data: bytes) -> bytes:
    """Return the image at a size at which a model can look at it."""
    return shrink(data, SCALED_SIDE, MAX_SCALED_BYTES)


def verify(data: bytes, reader: str) -> bytes:
    """Decode every frame with the Pillow class named ``reader``, which may come from a plugin of the site's."""
    from PIL import ImageSequence

    image = resolve_name(reader)(BytesIO(data))
    if image.format == "EPS":
        raise ValueError("An EPS file is a program, which is not run here.")
    # A JPEG is still read to its end at this size.
    image.draft(None, (SIDE, SIDE))
    # A camera's JPEG lists its previews as further frames, and photo editors drop those and keep the list.
    for frame in [image] if image.format == "MPO" else ImageSequence.Iterator(image):
        _require_few_pixels(frame)
        frame.load()
    return b""


def _require_few_pixels(image: Any) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"It has more than {MAX_PIXELS} pixels.")


def main(job: str, *arguments: str) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
        # The parent keeps the time. This is for when the parent has been killed.
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS[job] * 2,) * 2)
    data = sys.stdin.buffer.read()
    jobs: dict[str, Any] = {"shrink": shrink, "scale": scale, "verify": verify}
    sys.stdout.buffer.write(jobs[job](data, *arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
