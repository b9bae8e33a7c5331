"""A row's page: the form that a policy gives a user for one row, and how that form is sent back."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

from django.db.models import Model

from handrail.entities.fields.form_data import Submission
from handrail.entities.fields.rows import CACHE, columns_of
from handrail.entities.policies.admin_requests import tell
from handrail.entities.policies.base import Form, Formset, Inline, Policy
from handrail.entities.policies.unread_members import with_unread_members, without_members
from handrail.tools import Context


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    """What a user is given to view, change or add one row."""

    form: Form
    """The unbound form."""
    maker: Callable[..., Form]
    """The form's class, or whatever the policy gave in its place."""
    fields: Sequence[str]
    readonly: Sequence[str]
    prepopulated: Mapping[str, Sequence[str]] = field(default_factory=dict)
    inlines: Sequence[Inline] | None = None
    """``None`` leaves them to ``Policy.inlines``, which is asked only if they are needed."""
    masked: frozenset[str] = frozenset()
    """The columns in which the form's instance differs from the stored row."""
    can_save: bool = True
    admin: Any = None
    """The ``ModelAdmin`` whose view made the page, which may be one that the model's own handed over to."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """The template context of that view."""
    query: Mapping[str, str] = field(default_factory=dict)
    """The query string that it was opened with, and that its form is sent to."""
    computer: Any = None
    """The admin or inline that computes the read-only values which are not columns, such as its own methods."""
    only_in_list: frozenset[str] = frozenset()
    """The fields of ``form`` that come from ``list_editable``. A change to one is saved through ``in_list``."""
    in_list: "Page | None" = None
    """The row's form in the change list."""
    is_in_list: bool = False


class FilledForms(Protocol):
    """The data for a page, and the steps that check it. A save calls the methods in this order."""

    submission: Submission
    drafted: Collection[str]
    """The names of the row's own fields that the caller has set."""
    has_inline_changes: bool
    form: Form
    formsets: list[Formset]

    def bind_form(self, make: Callable[[], Form]) -> Form:
        """Return the row's bound form."""

    def bind_formsets(self, make: Callable[[], Sequence[Formset]]) -> None:
        """Set ``formsets``, and validate the row's form. An inline that ``make`` leaves out builds its own."""

    def admit(self) -> bool:
        """Validate the inlines, fail if anything is not valid, and return whether the site's hooks may now run."""


class Pages:
    """Opens and submits the pages of one model by calling its policy's methods."""

    def __init__(self, ctx: Context, policy: Policy) -> None:
        self.ctx, self.policy = ctx, policy

    @property
    def is_uniform(self) -> bool:
        """Whether the user may view all of the policy's rows, and every row's page has the same fields."""
        return False

    def open(self, row: Model | None, *, brief: bool = False) -> Page:
        """Return a row's page, or the page to add one. A ``brief`` page serves only to tell which fields it has."""
        ctx, policy = self.ctx, self.policy
        fields = policy.fields(ctx, row)
        maker = policy.form(ctx, row, fields)
        if row is None:
            form = maker(initial=policy.initial(ctx))
        else:
            form = without_members(maker, row) if brief else with_unread_members(maker, row)
        prepopulated = policy.prepopulated(ctx) if row is None else {}
        readonly = policy.readonly_fields(ctx, row)
        return Page(form=form, maker=maker, fields=fields, readonly=readonly, prepopulated=prepopulated)

    def tell(self, messages: Iterable[str]) -> None:
        """Pass on what the site has said to the user, as the ``notices`` of the reply."""
        tell(self.ctx, messages)

    def open_tab(self, page: Page, row: Model | None, language: str) -> Page:
        """Return a page with the field ``translations`` as it is for one language."""
        raise NotImplementedError

    def may_refuse(self, row: Model | None) -> bool:
        """Return whether ``open`` may refuse what the policy allows."""
        return False

    def differs_by_row(self, row: Model) -> bool:
        """Return whether a page may hide what the policy's methods show, so that each row's must be opened."""
        return False

    def looking_at(self, rows: Sequence[Model]) -> AbstractContextManager[None]:
        """Return a block in which to ask about the pages of these rows, and to do nothing else."""
        return nullcontext()

    def glance(self, row: Model) -> Hashable | None:
        """Return a key that two rows share only if their pages show the same, or ``None`` if only ``open`` can tell."""
        return None

    def open_at_a_glance(self, row: Model, *, brief: bool = True) -> Page | None:
        """Return a row's page if a glance shows that the policy's methods can make it, or else ``None``."""
        return None

    def answers(self, row: Model) -> Hashable | None:
        """Return all that a row's forms follow from, if that is known without opening its page."""
        return None

    def glance_at_save(self, row: Model) -> Hashable | None:
        """Return ``answers`` if a glance shows that they hold as the page is opened, and as any data is posted."""
        return None

    def file_url(self, row: Model, name: str, url: str | None) -> str | None:
        """Return the address of a row's stored file, given its storage's. Raise ``AccessError`` to keep it unread."""
        return url

    def thumbnail_source(self, row: Model, name: str) -> Any:
        """Return the stored file from which an image field's thumbnail is made, such as a smaller copy."""
        return getattr(row, name)

    def submit(self, page: Page, row: Model | None, forms: FilledForms) -> Model | None:
        """Validate the forms and save them. Return the saved row, or ``None`` if ``forms.admit`` declined."""
        data, files = forms.submission.data, forms.submission.files
        forms.bind_form(lambda: page.maker(data, files, instance=None if row is None else reloaded(row)))
        forms.bind_formsets(list)
        return self.policy.save(self.ctx, forms.form, forms.formsets, adding=row is None) if forms.admit() else None


def reloaded(row: Model) -> Model:
    """Return a row as a query would build it. A plain copy shares what ``__init__`` made, such as a change tracker."""
    columns = columns_of(row)
    twin = type(row).from_db(row._state.db, list(columns), list(columns.values()))
    annotations = {name: value for name, value in vars(row).items() if name != CACHE}
    vars(twin).update(annotations | vars(twin))
    return twin
