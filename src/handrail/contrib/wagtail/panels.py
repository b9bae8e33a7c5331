"""This module reads which fields and inline panels an editor's panels show to one user."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpRequest
from wagtail.admin.panels import FieldPanel, InlinePanel, PanelGroup

NOT_CONTENT = "comment_notifications"


@dataclass
class Layout:
    """The names that a form's panels show, in their order."""

    fields: list[str] = field(default_factory=list)
    readonly: list[str] = field(default_factory=list)
    inlines: dict[str, "Layout"] = field(default_factory=dict)

    @classmethod
    def of(cls, panel: Any, request: HttpRequest, form: Any) -> "Layout":
        """Return the layout of an unbound form. Without a ``panel``, the page shows all of its fields."""
        layout = cls()
        if panel is not None:
            layout._add(panel.get_bound_panel(instance=form.instance, request=request, form=form))
        # The editor puts the fields that have no panel at the end.
        in_panels = panel.get_form_options().get("fields", ()) if panel else ()
        layout.fields += [name for name in form.fields if name not in (*in_panels, *layout.fields, NOT_CONTENT)]
        return layout

    def _add(self, bound: Any) -> None:
        if not bound.is_shown():
            return
        if isinstance(bound.panel, InlinePanel):
            self.inlines[bound.panel.relation_name] = inner = Layout()
            inner._add(bound.empty_child)
        elif isinstance(bound.panel, PanelGroup):
            for child in bound.children:
                self._add(child)
        elif isinstance(bound.panel, FieldPanel):
            self.fields.append(bound.field_name)
            self.readonly += [bound.field_name] if bound.read_only else []
        else:
            self.fields += [name for name in bound.panel.get_form_options().get("fields", ()) if name != NOT_CONTENT]


def is_same_for_all_rows(panel: Any, form_class: Any) -> bool:
    """Return whether none of the site's code has a say in which fields a row's form shows."""
    deciding = [each.BoundPanel.is_shown for each in _panels_in(panel)]
    deciding += [vars(kind)["__init__"] for kind in form_class.__mro__[:-1] if "__init__" in vars(kind)]
    return all(map(_is_wagtails, deciding))


def _is_wagtails(function: Any) -> bool:
    return function.__module__.partition(".")[0] in ("wagtail", "modelcluster", "permissionedforms", "django")


def _panels_in(panel: Any) -> Iterator[Any]:
    if panel is not None:
        yield panel
        for child in getattr(panel, "children", ()):
            yield from _panels_in(child)
