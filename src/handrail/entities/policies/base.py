"""The policy interface: who sees and edits which rows and fields of an exposed model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from django.core.files import File
from django.db.models import Model, QuerySet
from django.forms import BaseModelFormSet, ModelForm, modelform_factory

from handrail.entities.fields.form_data import Submission
from handrail.tools import Context

Verb: TypeAlias = Literal["view", "add", "change", "delete"]
Form: TypeAlias = "ModelForm[Any]"
Formset: TypeAlias = "BaseModelFormSet[Any, Any]"


@dataclass(frozen=True, slots=True, kw_only=True)
class Inline:
    """Child rows that are edited with their parent."""

    name: str
    fields: Sequence[str]
    readonly: Sequence[str] = ()
    formset: Callable[[Model, Submission | None], Formset]
    """Builds the formset of a parent, with ``name`` as its prefix: unbound, or bound to a submission."""
    can_add: bool
    can_change: bool
    can_delete: bool
    prepopulated: Mapping[str, Sequence[str]]
    admin: Any = None
    """The ``InlineModelAdmin``, whose methods may be among ``fields``."""
    inner: Callable[[Model | None], Iterable["Inline"]] | None = None
    """Gives the inlines inside one stored row, or inside a new one. Only an admin's view can save them."""
    in_revision: bool = False
    """Whether the rows are part of the state that ``Policy.load`` gives, so that their table may not have them."""


@dataclass(frozen=True, slots=True)
class Reversal:
    """The action, of the same policy, that takes another back on one row. Its values are stored as JSON."""

    action: str
    inputs: Mapping[str, Any] = field(default_factory=dict)
    unchanged: Mapping[str, Any] = field(default_factory=dict)
    """The row's attributes that must still have these values."""


@dataclass(frozen=True, slots=True)
class ActionResult:
    """What an action tells its caller, and a file for the user to download."""

    messages: Sequence[str] = ()
    file: "File[bytes] | None" = None
    reversals: Mapping[Any, Reversal] = field(default_factory=dict)
    """How to undo it, by each row's key. Unless every row has one, the history records what the action wrote."""


@dataclass(frozen=True, slots=True)
class Action:
    """Something to do to rows. ``run`` takes a queryset, and returns messages or an ``ActionResult``."""

    description: str
    run: Callable[..., Sequence[str] | ActionResult]
    inputs: Sequence[Mapping[str, Any]] | None = None
    """The inputs that are known beforehand. Unless this is ``None``, ``run`` also takes the caller's ``inputs``."""
    refusal: Callable[[Any], str] | None = None
    """Gives the reason why the user may not run it on a row, or on the type. It replaces the right to change."""
    depends_on: Sequence[str] = ()
    """The rows' attributes, beside their editable fields, whose change makes a proposal of this action stale."""


class Policy(ABC):
    """Write ``rows``, ``allows`` and ``fields``; the rest have defaults.

    ``row`` is always the stored row, never a draft. It is ``None`` for a question about the type or a new row.
    """

    model: type[Model]
    """Set by ``expose``."""
    entrance: str | None = None
    """The URL name of a page that the site's middleware must let the user open, such as the start of an admin."""
    pages_class: Any = None
    """A subclass of ``Pages``, for a policy whose forms are opened and saved by views of its own."""

    @abstractmethod
    def rows(self, ctx: Context) -> QuerySet[Any]:
        """The rows that exist for this user."""

    @abstractmethod
    def allows(self, ctx: Context, verb: Verb, row: Any) -> bool:
        """Whether this user may view, add, change or delete."""

    @abstractmethod
    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        """The fields that this user sees."""

    def why_not(self, ctx: Context, verb: Verb, row: Any) -> str:
        """Return a sentence that explains why ``allows`` has refused, such as who has locked the row."""
        return ""

    def type_of(self, ctx: Context, row: Any) -> type[Model]:
        """Return the model that a row's ``ref`` names and opens. It may be an exposed child of this one."""
        return self.model

    def readonly_fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return ()

    def form(self, ctx: Context, row: Any, fields: Sequence[str]) -> "type[ModelForm[Any]]":
        """The form that validates a save. Its fields are the writable ones."""
        readonly = self.readonly_fields(ctx, row)
        editable = {field.name for field in self.model._meta.get_fields() if getattr(field, "editable", False)}
        return modelform_factory(self.model, fields=[n for n in fields if n in editable and n not in readonly])

    def inlines(self, ctx: Context, row: Any) -> Sequence[Inline]:
        return ()

    def initial(self, ctx: Context) -> dict[str, Any]:
        """Initial values for a new row's form."""
        return {}

    def prepopulated(self, ctx: Context) -> Mapping[str, Sequence[str]]:
        """Slug fields of a new row, and the fields that they are made from."""
        return {}

    def label(self, ctx: Context, row: Any) -> str:
        return str(row)

    def load(self, ctx: Context, row: Model) -> Model:
        """Return the state that an edit of this row starts from, such as its latest revision, with the same key."""
        return row

    def query_notice(self, ctx: Context, name: str) -> str:
        """Return what to tell a caller whose query reads a field, if ``load`` may give it another value."""
        return ""

    def links(self, ctx: Context, row: Any) -> dict[str, str]:
        """Return the row's addresses: ``admin_url`` to edit it, ``preview_url`` for its draft, and ``url``."""
        # A row may have no page, or one whose address is made from a field that this user may not see.
        with suppress(Exception):
            return {"url": str(row.get_absolute_url())}
        return {}

    def ordering(self, ctx: Context) -> Sequence[Any]:
        return self.model._meta.ordering or ()

    def search_fields(self, ctx: Context) -> Sequence[str]:
        """Where ``search`` looks, in the admin's notation. With none, it looks in the visible text fields."""
        return ()

    def related_rows(self, ctx: Context, model: type[Model], widget: Any) -> QuerySet[Any] | None:
        """A further limit on the rows of another model whose labels are shown.

        ``widget`` is the form's when the user browses for a choice, and ``None`` for a value that is set already.
        """
        return None

    def actions(self, ctx: Context) -> Mapping[str, Action]:
        return {}

    def save(self, ctx: Context, form: Form, formsets: Sequence[Formset], *, adding: bool) -> Model:
        """Write a valid form and its formsets, and return the row."""
        row: Model = form.save(commit=False)
        row.save(using=self.rows(ctx)._db)  # type: ignore[attr-defined]
        form.save_m2m()
        for formset in formsets:
            formset.save()
        return row

    def blocks_deletion(self, ctx: Context, row: Any) -> Sequence[str]:
        """The names of the kinds of row that would go with this one, and that this user may not delete."""
        return ()

    def is_own(self, model: type[Model]) -> bool:
        """Whether the rows of this model that go with a row are only its bookkeeping, as its revisions are."""
        return False

    def delete(self, ctx: Context, row: Any) -> None:
        row.delete()

    def check(self) -> str | None:
        """What is wrong with this policy's set-up, for ``manage.py check``."""
        return None
