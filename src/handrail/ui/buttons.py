"""These helpers say whether a page has Save and Discard buttons, and whether its draft is still current."""

import json

from django.conf import settings
from django.utils.crypto import salted_hmac

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.formats import as_json
from handrail.tools import Context


def is_offered(ctx: Context, name: str) -> bool:
    """Return whether the caller's catalogue has this tool, and they may call it."""
    return name in ctx.caller.tools and ctx.caller.tools[name].permits(ctx)


def is_version_of(bound: BoundDraft, version: str) -> bool:
    """Return whether the draft is still at this version, which a key that has since become a fallback may have made."""
    return any(version == version_of(bound, key) for key in (None, *settings.SECRET_KEY_FALLBACKS))


def version_of(bound: BoundDraft, key: str | bytes | None = None) -> str:
    """Return a digest of the draft. It is keyed, or a hidden field's value could be guessed from it."""
    changes = json.dumps(as_json(bound.draft.changes), sort_keys=True)
    return salted_hmac("handrail.ui.version", changes, key, algorithm="sha256").hexdigest()[:16]
