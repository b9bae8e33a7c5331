"""A draft of an exposed model, together with the form that its user has for it."""

from functools import cached_property

from django.db.models import Model

from handrail.db.querysets import lock
from handrail.entities.drafts.changes import Changes, InlineChange
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.session import DraftSession, no_such_row
from handrail.entities.fields.rows import key_of, reference_to, type_of
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess, VisibleInlines
from handrail.tools import AccessError, Context, InputError, ToolError

_NOT_ASKED = object()


class BoundDraft:
    """A draft, with the fields and inlines that its user has for the row.

    The policy is asked about the stored row, so that a draft cannot unlock its own permission.
    """

    def __init__(self, ctx: Context, access: Access, draft: Draft) -> None:
        self.ctx = ctx
        self.access = access
        self.draft = draft
        self.given: set[str] = set()
        """The fields that this call has set, also those that had the value already and so are not in the draft."""
        self._may_write: object = _NOT_ASKED
        """The stored row that was last found writable. Each step of one save asks."""

    @classmethod
    def of(cls, ctx: Context, instance: Model, *, fresh: bool = False) -> "BoundDraft":
        """Return the draft of an instance. With ``fresh``, the row is locked and read again."""
        access = access_to(ctx, instance)
        if access is None:
            raise InputError(
                f"{type_of(instance)} is not open to the entity tools. Use the site's own tools for it.", path="entity"
            )
        session = DraftSession.of(ctx)
        [draft] = session.adopt(ctx, [instance])
        if not draft.is_visible:
            raise InputError(no_such_row(str(reference_to(instance))), path="entity")
        if fresh or (ctx.writes and not draft.is_locked):
            session.refresh(ctx, draft)
        elif ctx.writes:
            draft.collect()
        if draft.key is None:
            access.require("add")
        return cls(ctx, access, draft)

    @classmethod
    def apart(cls, access: Access, stored: Model | None, changes: Changes | None = None) -> "BoundDraft":
        """A draft that no handle or tool knows, of a row that the user may see or of a new one."""
        key, alias = (None, None) if stored is None else (stored.pk, stored._state.db)
        draft = Draft(access.ctx.user, access.model, key, alias)
        draft.begin(stored, changes or {})
        return cls(access.ctx, access, draft)

    @cached_property
    def fields(self) -> FieldAccess:
        return self.access.fields(self.draft.stored)

    @cached_property
    def all_inlines(self) -> dict[str, InlineAccess]:
        # The form first, as in the admin: many sites note the row in get_form, for the inlines' hooks to read.
        return self.access.inlines(self.draft.stored, self.fields.page)

    @cached_property
    def inlines(self) -> VisibleInlines:
        return VisibleInlines(self.all_inlines)

    def even_if_refused(self) -> "BoundDraft":
        """Return this draft, to be shown. If the row's page refuses the user, it has no fields and no inlines."""
        try:
            self.fields  # noqa: B018 - it opens the page
        except (AccessError, ToolError):
            self.fields, self.all_inlines = self.access.closed_fields, {}
        return self

    def lock_inline_rows(self) -> None:
        """Lock the rows that the draft changes or removes, and read them again: the parent's lock misses them."""
        for name, change in sorted(InlineChange.among(self.draft.changes).items()):
            if (inline := self.inlines.get(name)) and (ids := [*change.change, *change.remove]):
                lock(self.ctx.work, inline.model, inline.alias, [key_of(inline.model, row_id) for row_id in ids])
                inline.forget()

    def resolve_field_name(self, name: str) -> str:
        """The visible field or inline that ``name`` means."""
        fields = self.fields
        return (
            name
            if name in fields.readable or name in fields.editable
            else fields.resolve_field_name(name, [*self.inlines, *fields.computed])
        )

    def require_write(self) -> None:
        if (stored := self.draft.stored) is not self._may_write:
            self.access.require("add" if stored is None else "change", stored)
            self._may_write = stored
