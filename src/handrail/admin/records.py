"""What the pages of proposals and of the history share."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from handrail.admin.pages import Pages

PAGE_SIZE = 25
MAX_SCANNED = 1000
"""The rows about which one page asks the policies. A viewer who may see few of them gets a short page and a link."""


class Records(Pages):
    """Open to all staff: the policies of the rows that a record is about say who sees it."""

    def is_in_use(self) -> bool:
        raise NotImplementedError

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.is_in_use()

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": True}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        # Nothing generic, such as the admin's autocomplete, may read records past those policies.
        return super().get_queryset(request).none()


def older(request: HttpRequest, before: object) -> str | None:
    """Return the link to the next page of this list."""
    query = request.GET.copy()
    query["before"] = str(before)
    return None if before is None else f"?{query.urlencode()}"
