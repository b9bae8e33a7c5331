"""Links that a person can open."""

from urllib.parse import urljoin

from handrail.conf import setting
from handrail.tools import Context


def absolute(ctx: Context, path: str) -> str | None:
    """``path`` at the request's origin, or else at ``SITE_URL``. ``None`` where there is neither."""
    if ctx.request is not None:
        return ctx.request.build_absolute_uri(path)
    origin: str | None = setting("SITE_URL")
    return urljoin(origin, path) if origin else None
