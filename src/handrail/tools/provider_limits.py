"""This module holds the limits of language models' providers, which refuse a whole request over one of them."""

import logging
import re

from handrail.images.running import DecodingError, run_decoder
from handrail.tools.base import BaseTool
from handrail.tools.results import ImageBlock, as_text

logger = logging.getLogger("handrail")

MAX_TOOLS = {"OpenAI": 128, "Gemini": 512}
# The limit of 5 MB is on the base64 text.
MAX_IMAGE_BYTES = 5_000_000 * 3 // 4
# Gemini takes no GIF, and OpenAI none that is animated.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp")
INPUT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def input_name_problem(tool: BaseTool) -> str | None:
    """Return why Claude and Gemini would refuse the name of one of this tool's inputs."""
    # Handrail's own tools are compiled only when they are used.
    if tool.is_handrails or not tool.visible_to_llm:
        return None
    for name in tool.inputs.shape.properties:
        if name not in tool.locked and not INPUT_NAME.fullmatch(name):
            return (
                f"Tool {tool.name!r} has the input {name!r}, over which Claude and Gemini refuse every request. "
                "Rename it with 1 to 64 of A-Z, a-z, 0-9 and _."
            )
    return None


def fitted(image: ImageBlock) -> ImageBlock | str:
    """Return the image in a type and a size that every provider takes, or else a line that names it."""
    if image.mime_type in IMAGE_TYPES and len(image.data) <= MAX_IMAGE_BYTES:
        return image
    try:
        return ImageBlock(run_decoder("scale", image.data), "image/webp")
    except (DecodingError, OSError) as error:
        logger.warning(
            "An image of the type %r was left out. Return a PNG, JPEG or WebP of up to %d bytes. Converting another "
            "needs django-handrail[images], and failed: %s",
            image.mime_type,
            MAX_IMAGE_BYTES,
            error,
        )
        return as_text([image])
