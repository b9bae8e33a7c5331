"""Erasing the short-lived copies that calls leave behind: results, downloads and stored values.

A result or a file can quote a row without naming it, so all of them go. Each can be asked for again.
"""

import re
from collections import Counter
from collections.abc import Iterable

from django.utils import timezone

from handrail.entities.drafts.tables import table
from handrail.entities.query.paging import PLACE_KIND
from handrail.entities.writes.downloads import DOWNLOAD_KIND, EXPORT_KIND, EXPORT_PART_KIND
from handrail.entities.writes.repeats import erase_first_results
from handrail.handles.store import dumps
from handrail.jobs.store import erase_results

_REPLY_KINDS = ("encrypted", PLACE_KIND)
"""The handles that hold the rest of a long reply, and the values at which a list's page ended."""


def erase_copies(references: Iterable[str]) -> Counter[str]:
    """Erase every kept result and download, and the stored values that have one of these references. Count them."""
    # Among these are the pages that were kept for a form that is sent twice.
    table("Note").filter(expires_at__lte=timezone.now()).delete()
    replies = table("Handle").filter(kind__in=_REPLY_KINDS).delete()[0]
    downloads = table("Handle").filter(kind__in=(DOWNLOAD_KIND, EXPORT_KIND)).delete()[0]
    table("Handle").filter(kind=EXPORT_PART_KIND).delete()
    return Counter(
        results=erase_first_results() + erase_results() + replies,
        downloads=downloads,
        values=_erase_stored_values(references),
    )


def _erase_stored_values(references: Iterable[str]) -> int:
    """Delete the values that name a row. The others stay, since they may be work that nothing can make again."""
    texts = (re.escape(dumps(reference)[1:-1]) for reference in references)
    naming = re.compile(rb"(?<!\w)(?:%b)(?!\w)" % b"|".join(texts))
    values = table("Handle").filter(kind__in=("json", "bytes")).values_list("pk", "data")
    keys = [key for key, data in values.iterator(chunk_size=20) if naming.search(bytes(data))]
    return sum(table("Handle").filter(pk=key).delete()[0] for key in keys)
