"""Reading the forms of a rendered page, and filling one in as a browser would."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import Any

from django.core.files import File

from handrail.entities.fields.form_data import Submission, new_submission
from handrail.tools import InputError
from handrail.tools.wording import quoted

SHOWN_CHOICES = 30
_VOID = frozenset({"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"})
_ERROR_CLASSES = frozenset({"errorlist", "errornote"})


@dataclass
class Element:
    """An HTML element, with its texts and elements in order."""

    tag: str
    attributes: dict[str, str]
    children: "list[Element | str]" = field(default_factory=list)

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def find(self, *tags: str) -> "list[Element]":
        """Return the descendants with one of these tags, or all of them."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                found += [child] if not tags or child.tag in tags else []
                found += child.find(*tags)
        return found

    @property
    def text(self) -> str:
        """What a person reads here, without scripts and the contents of inputs."""
        unread = ("script", "style", "select", "textarea")
        parts = (c if isinstance(c, str) else "" if c.tag in unread else f" {c.text} " for c in self.children)
        return " ".join("".join(parts).split())


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("option", "li", "p", "td", "tr") and self.open[-1].tag == tag:
            self.open.pop()
        self.open[-1].children.append(element := Element(tag, {name: value or "" for name, value in attrs}))
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        if any(element.tag == tag for element in self.open):
            while self.open.pop().tag != tag:
                pass

    def handle_data(self, data: str) -> None:
        self.open[-1].children.append(data)


def parse(html: str) -> Element:
    parser = _Parser()
    parser.feed(html)
    parser.close()
    return parser.open[0]


@dataclass
class Input:
    """All the controls of a form that have one name."""

    name: str
    type: str
    """``hidden``, ``button``, ``boolean``, ``choice``, ``list``, ``file``, or that of a text input."""
    label: str
    required: bool
    values: list[str] = field(default_factory=list)
    """What a browser posts if nobody touches it."""
    choices: dict[str, str] = field(default_factory=dict)
    """The label of each value that can be chosen."""

    def describe(self) -> dict[str, Any]:
        choices = [] if self.type == "boolean" else [{"value": v, "label": t} for v, t in self.choices.items() if v]
        default = bool(self.values) if self.type == "boolean" else self.values if self.type == "list" else None
        facts = {
            "label": self.label,
            "required": self.required,
            "default": default or (self.type != "password" and "".join(self.values[-1:])),
            "choices": choices[:SHOWN_CHOICES],
            "more_choices": len(choices) > SHOWN_CHOICES,
        }
        return {"name": self.name, "type": self.type} | {name: fact for name, fact in facts.items() if fact}

    def posted(self, value: Any) -> list[Any]:
        """Return what a browser posts once this input has been given a JSON value or a file."""
        values = value if isinstance(value, list) else [] if value is None else [value]
        if self.type == "hidden":
            # It may hold the chosen rows, which have been checked, locked and perhaps approved.
            if value is not True and list(map(str, values)) != self.values:
                raise self._error("The page sets this itself. Leave it out.")
            return self.values
        if any(isinstance(each, dict | list) for each in values) or (len(values) > 1 and self.type != "list"):
            raise self._error(f"This takes {'a list of plain values' if self.type == 'list' else 'one plain value'}.")
        if any(isinstance(each, File) != (self.type == "file") for each in values):
            raise self._error(
                "This takes a handle from file_upload_link." if self.type == "file" else "This is no file."
            )
        if self.type == "boolean" or (self.type == "button" and len(self.choices) == 1):
            is_on = str(value).lower() not in ("false", "0", "no", "off", "none", "") or value in self.choices
            return list(self.choices) if is_on else []
        return [
            self._choice(each) if any(self.choices) else each if self.type == "file" else str(each) for each in values
        ]

    def _choice(self, value: Any) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        for wanted in (text, re.sub(r"^\w+\.\w+:", "", text)):  # The second is the id in a row's reference.
            if wanted in self.choices:
                return wanted
        labelled = [key for key, label in self.choices.items() if text.casefold() in (key.casefold(), label.casefold())]
        if len(labelled) != 1:
            raise self._error(f"{quoted(value)} is not one of its choices: {self.describe().get('choices')}.")
        return labelled[0]

    def _error(self, message: str) -> InputError:
        return InputError(message, path=("inputs", self.name))


class HtmlForm:
    """A form of a page, and its inputs by name."""

    def __init__(self, form: Element, page: Element) -> None:
        self.element, self.inputs = form, dict[str, Input]()
        self._labels = {label.get("for"): label.text for label in page.find("label") if label.get("for")}
        self._wrapped = {id(each): label.text for label in form.find("label") for each in label.find()}
        tags = ("input", "select", "textarea", "button")
        outside = [each for each in page.find(*tags) if each.get("form") and each.get("form") == form.get("id")]
        controls = [each for each in form.find(*tags) if not each.get("form")] + outside
        self.buttons = [each for each in controls if _kind(each) == "submit" and "disabled" not in each.attributes]
        for control in controls:
            is_sent = "disabled" not in control.attributes and _kind(control) not in ("button", "reset", "image")
            if is_sent and control.get("name") not in ("", "csrfmiddlewaretoken"):
                self._read(control)

    def _read(self, control: Element) -> None:
        kind, name, value = _kind(control), control.get("name"), control.get("value")
        label = (self._labels.get(control.get("id")) or self._wrapped.get(id(control), "")).rstrip(" :")
        required = "required" in control.attributes
        entry = self.inputs.setdefault(name, Input(name, kind, label, required))
        if kind == "submit":
            entry.type, entry.choices[value] = "button", control.text or value
        elif kind in ("checkbox", "radio"):
            entry.choices[value := control.get("value", "on")] = label
            entry.values += [value] if "checked" in control.attributes else []
            entry.type = "choice" if kind == "radio" else "list" if len(entry.choices) > 1 else "boolean"
            entry.label = label if entry.type == "boolean" else ""
        elif kind == "select":
            options = {o.get("value", o.text): o for o in control.find("option") if "disabled" not in o.attributes}
            entry.choices = {key: option.text for key, option in options.items()}
            entry.type = "list" if "multiple" in control.attributes else "choice"
            entry.values = [key for key, option in options.items() if "selected" in option.attributes]
            entry.values = entry.values or ([*options][:1] if entry.type == "choice" else [])
        elif kind != "file":
            if kind == "textarea":
                entry.type, value = "text", "".join(map(str, control.children)).removeprefix("\n")
            entry.type = "hidden" if "readonly" in control.attributes else entry.type
            entry.values.append(value)

    @property
    def questions(self) -> list[Input]:
        """The inputs that a person could fill in. Of buttons, only a choice between several counts."""
        return [e for e in self.inputs.values() if e.type != "hidden" and (e.type != "button" or len(self.buttons) > 1)]

    @property
    def errors(self) -> list[str]:
        return [each.text for each in self.element.find() if _ERROR_CLASSES.intersection(each.get("class").split())]

    def filled(self, given: Mapping[str, Any]) -> Submission:
        """Return the form's data with those of ``given`` that it has an input for."""
        submission = new_submission()
        posted = {name: e.posted(given[name]) if name in given else e.values for name, e in self.inputs.items()}
        buttons = [name for name, entry in self.inputs.items() if entry.type == "button"]
        if buttons and not any(posted[name] for name in buttons):
            if len(self.buttons) > 1 or buttons[0] in given:
                raise InputError(f"Say which button to press: {', '.join(buttons)}.", path="inputs")
            posted[buttons[0]] = [*self.inputs[buttons[0]].choices]
        for name, values in posted.items():
            if values:
                (submission.files if self.inputs[name].type == "file" else submission.data).setlist(name, values)
        return submission


def _kind(control: Element) -> str:
    default = {"input": "text", "button": "submit"}.get(control.tag)
    return (control.get("type").lower() or default) if default else control.tag
