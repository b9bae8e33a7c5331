"""The inlines that django-nested-admin puts inside the rows of another inline."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_inlines import inline_of
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.base import Formset, Inline


def inner_inlines(request: AdminRequest, outer: Any, owner: Model | None, row: Model | None) -> Iterator[Inline]:
    """Yield the inlines of one ``row`` of the inline admin ``outer``, whose rows belong to ``owner``.

    A row that is not saved is ``None``. Each hook is asked about the row that the package's own view asks it about.
    """
    seen: Counter[str] = Counter()
    for inline in outer.get_inline_instances(request, owner) if getattr(outer, "inlines", None) else ():
        formset_class = inline.get_formset(request, row)
        seen[prefix := formset_class.get_default_prefix()] += 1
        name = prefix if seen[prefix] == 1 else f"{prefix}-{seen[prefix]}"
        formset = partial(_unbound_formset, request, inline, formset_class, name)
        inner = partial(inner_inlines, request, inline, row)
        yield inline_of(request, row, inline, formset_class, name=name, formset=formset, inner=inner)


def _unbound_formset(
    request: AdminRequest, inline: Any, formset_class: Any, name: str, parent: Model, submission: Submission | None
) -> Formset:
    """Return the formset of an inner inline. Only the admin's view binds one, since it must also save it."""
    rows = request.routed(inline.get_queryset(request))
    formset: Formset = formset_class(instance=parent, prefix=name, queryset=rows)
    return formset
