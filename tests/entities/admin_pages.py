"""The admin's change form, read and posted as a browser without scripts would."""

from html.parser import HTMLParser


class FormPage(HTMLParser):
    """``data`` is what the page's form would post untouched, and ``inputs`` the names that a person can fill in."""

    def __init__(self, html):
        super().__init__()
        self.data, self.inputs = {}, set()
        self._in_form, self._select, self._textarea = False, None, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, kind = attributes.get("name"), attributes.get("type")
        if tag == "form":
            self._in_form = attributes.get("id", "").endswith("_form")
        elif tag == "option" and self._select:
            name, multiple = self._select
            if "selected" in attributes:
                self.data[name] = [*self.data[name], attributes["value"]] if multiple else [attributes["value"]]
            elif not multiple and not self.data[name]:
                self.data[name] = [attributes["value"]]
        elif self._in_form and name and tag in ("input", "select", "textarea") and kind != "submit":
            if "disabled" in attributes:
                return
            if kind != "hidden":
                self.inputs.add(name)
            self.data.setdefault(name, [])
            if tag == "select":
                self._select = (name, "multiple" in attributes)
            elif tag == "textarea":
                self._textarea, self.data[name] = name, [""]
            elif kind in ("checkbox", "radio"):
                self.data[name] += [attributes.get("value", "on")] * ("checked" in attributes)
            elif kind != "file":
                self.data[name] = [attributes.get("value") or ""]

    def handle_data(self, text):
        if self._textarea:
            self.data[self._textarea] = [text.removeprefix("\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._select = self._textarea = None

    def add_row(self, prefix):
        """Do what the inline's add link does, and return the new row's prefix."""
        total = f"{prefix}-TOTAL_FORMS"
        index = int(self.data.get(total, [0])[0])
        blank, row = f"{prefix}-__prefix__", f"{prefix}-{index}"
        self.data |= {name.replace(blank, row): value for name, value in self.data.items() if name.startswith(blank)}
        self.inputs |= {name.replace(blank, row) for name in self.inputs if name.startswith(blank)}
        self.data[total] = [str(index + 1)]
        return row

    def row_of(self, prefix, key):
        """The prefix of the inline row with this key."""
        rows = [name for name, value in self.data.items() if name.startswith(prefix) and value == [str(key)]]
        return next((name.removesuffix("-id") for name in rows if name.endswith("-id")), "absent")

    def type_in(self, name, value):
        """Return whether the page has such an input."""
        self.data[name] = (
            [str(item) for item in value] if isinstance(value, list) else ["" if value is None else str(value)]
        )
        return name in self.inputs
