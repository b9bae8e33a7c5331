"""A program that reads an image on stdin and writes its thumbnail, as WebP, to stdout.

A small file can make a decoder take minutes or gigabytes, and only a process of its own can be held to a limit.
It imports nothing of Django or Handrail, so it starts quickly.
"""

import sys
from io import BytesIO

SIDE = 320
MAX_BYTES = 8 * 1024
MAX_PIXELS = 50_000_000
MAX_MEMORY = 512 * 1024 * 1024
MAX_SECONDS = 5
# Not EPS, for which Pillow would run Ghostscript. AVIF is last, since an older Pillow stops at that name.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def shrink(data: bytes) -> bytes:
    # Left to find the WebP plugin, Pillow would import every plugin that it has.
    from PIL import Image, ImageOps, WebPImagePlugin  # noqa: F401

    image: Image.Image = Image.open(BytesIO(data), formats=FORMATS)
    image.draft(None, (SIDE * 2, SIDE * 2))
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"It has more than {MAX_PIXELS} pixels.")
    if image.mode.startswith("I;16"):
        # Converted as it is, all but the darkest grey would turn white.
        image = image.convert("I").point(lambda level: level / 256)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    image.thumbnail((SIDE, SIDE))
    image = ImageOps.exif_transpose(image)
    while True:
        for quality in (80, 55, 30):
            image.save(file := BytesIO(), "WEBP", quality=quality)
            if file.tell() <= MAX_BYTES:
                return file.getvalue()
        image.thumbnail((max(image.size) * 3 // 4,) * 2)


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
        # The parent keeps the time. This is for when the parent has been killed.
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS * 2, MAX_SECONDS * 2))
    sys.stdout.buffer.write(shrink(sys.stdin.buffer.read()))


if __name__ == "__main__":
    main()
