"""One client's mixed edits, and its own account of those that were acknowledged.

Every edit leaves a mark that no other leaves, or adds to a sum, so the accounts say exactly what must be stored.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

from tests.load.clients import step

END = "(end)"


@dataclass
class Shared:
    articles: list[str]
    handles: dict[str, str]
    full: str
    """An article whose price has no room to grow, so that any call which raises it is refused."""
    author: str
    passing: list[str] = field(default_factory=list)
    """Tags and articles that one client has added, and that any may use or delete."""


@dataclass
class Account:
    outcomes: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)
    sums: Counter = field(default_factory=Counter)
    """By (article, "price"), (article, "tags", tag), (article, "sources", title), (article, text field, word), and
    (row, "exists")."""
    titles: list = field(default_factory=list)
    """Each (article, expected title, new title)."""


class Editor:
    def __init__(self, number, remote, shared, tag):
        self.number, self.remote, self.shared, self.tag = number, remote, shared, tag
        self.chance, self.account, self.undoable, self.marks = random.Random(number), Account(), [], 0

    def work(self, count):
        for _ in range(count):
            edit = self.chance.choice(EDITS)
            self.account.outcomes[edit.__name__, "done" if edit(self) else "refused"] += 1
        return self.account

    def mark(self):
        self.marks += 1
        return f"m{self.number}x{self.marks}"

    def pick(self, count=None):
        return self.chance.sample(self.shared.articles, count) if count else self.chance.choice(self.shared.articles)

    def call(self, tool, effects=None, /, *, refusable=False, **arguments):
        """Return the outputs, with ``effects`` entered in the account; or ``None``, if the call was refused."""
        reply = self.remote.call(tool, **arguments)
        if reply.status != 200 or reply.category not in (None, "input" if refusable else None):
            self.account.faults.append(f"{tool}: {reply.status} {reply.body[:300]}")
        if reply.status != 200 or reply.category:
            return None
        self.account.sums.update(effects or {})
        return reply.outputs

    def reversible(self, tool, effects, /, **arguments):
        if outputs := self.call(tool, effects, **arguments):
            self.undoable.append((outputs["change"], effects))
        return outputs

    def add_to_price(self):
        article = self.pick()
        return self.reversible("entity_save", {(article, "price"): 1}, entity=article, values=raised(1))

    def bulk(self):
        articles = self.pick(3)
        chosen = self.chance.choice([{"entities": articles}, {"filters": {"id__in": articles}}])
        effects = {(article, "price"): 2 for article in articles}
        return self.reversible("entity_update_many", effects, type="blog.article", values=raised(2), **chosen)

    def bulk_that_fails_late(self):
        articles = [*self.pick(2), self.shared.full]
        return self.call("entity_update_many", refusable=True, type="blog.article", entities=articles, values=raised(3))

    def steps_in_any_order(self):
        articles = self.pick(2)
        steps = [step("entity_save", entity=article, values=raised(3)) for article in articles]
        return self.reversible("run_steps", {(article, "price"): 3 for article in articles}, steps=steps)

    def steps_that_find_their_rows(self):
        articles, steps = self.pick(2), []
        for article in articles:
            steps.append(step("entity_load", type="blog.article", id=article.partition(":")[2]))
            steps.append(step("entity_save", entity={"$from": f"{len(steps) - 1}.entity"}, values=raised(4)))
        return self.reversible("run_steps", {(article, "price"): 4 for article in articles}, steps=steps)

    def steps_that_fail_late(self):
        article, mark = self.pick(), self.mark()
        steps = [
            step("field_edit_text", entity=self.shared.handles[article], **appended("notes", mark)),
            step("entity_save", entity=article, values=raised(5) | {"sources": {"add": [source(mark)]}}),
            step("entity_save", entity=self.shared.full, values=raised(5)),
        ]
        return self.call("run_steps", refusable=True, steps=steps)

    def expect(self):
        article, mark = self.pick(), self.mark()
        seen = self.remote.ok("field_get_value", entity=article, field="title")["value"]
        saved = self.call("entity_save", refusable=True, entity=article, values={"title": mark}, expect={"title": seen})
        self.account.titles += [(article, seen, mark)] if saved else []
        return saved

    def write_in_a_shared_draft(self):
        article, mark = self.pick(), self.mark()
        handle = self.shared.handles[article]
        return self.call("field_edit_text", {(article, "notes", mark): 1}, entity=handle, **appended("notes", mark))

    def save_a_shared_draft(self):
        return self.call("entity_save", entity=self.shared.handles[self.pick()])

    def draft_and_save(self):
        article, mark = self.pick(), self.mark()
        text = self.remote.ok("field_get_value", entity=article, field="title")["value"]
        draft = self.call("field_edit_text", entity=article, **appended("body", mark))
        draft = draft and self.call("field_set_value", entity=draft["entity"], field="hero_alt", value=text)
        return draft and self.call("entity_save", {(article, "body", mark): 1}, refusable=True, entity=draft["entity"])

    def toggle_a_tag(self):
        article = self.pick()
        key = (article, "tags", self.tag)
        verb, sign = ("remove", -1) if self.account.sums[key] else ("add", 1)
        self.undoable = [entry for entry in self.undoable if key not in entry[1]]
        return self.reversible("entity_save", {key: sign}, entity=article, values={"tags": {verb: [self.tag]}})

    def inline(self):
        """Add a source, or replace this client's earlier one, so that a long run's lists stay short."""
        article, mark = self.pick(), self.mark()
        rows = self.remote.ok("field_get_value", entity=article, field="sources", limit=100)["value"]
        change, effects = {"add": [source(mark)]}, {(article, "sources", mark): 1}
        for row in rows:
            if row["title"].startswith(f"m{self.number}x"):
                key = (article, "sources", row["title"])
                self.undoable = [entry for entry in self.undoable if key not in entry[1]]
                change = self.chance.choice([change | {"remove": [row["id"]]}, {"change": {row["id"]: source(mark)}}])
                effects[key] = -1
        return self.reversible("entity_save", effects, entity=article, values={"sources": change})

    def undo(self):
        if not self.undoable:
            return None
        change, effects = self.undoable.pop()
        return self.call("entity_undo", {key: -n for key, n in effects.items()}, refusable=True, change=change)

    def add_a_row(self):
        """Clients that add at the same moment choose the same unique name."""
        name = f"passing-{len(self.shared.passing)}"
        article = {
            "title": name,
            "slug": name,
            "body": "B",
            "author": self.shared.author,
            "sources": {"add": [source(name)]},
        }
        label, values = self.chance.choice([("blog.tag", {"name": name}), ("blog.article", article)])
        steps = [step("entity_new", type=label, values=values), step("entity_save", entity={"$from": "0.entity"})]
        if outputs := self.call("run_steps", refusable=True, steps=steps):
            self.shared.passing.append(row := outputs["results"][1]["ref"])
            self.account.sums[row, "exists"] += 1
        return outputs

    def latest(self, type):
        return next((row for row in self.shared.passing[::-1] if row.startswith(type)), None)

    def use_a_passing_row(self):
        tag = self.latest("blog.tag")
        article = self.chance.choice([self.pick(), self.latest("blog.article")])
        arguments = {"entity": article, "values": {"tags": {"add": [tag]}}}
        return tag and article and self.call("entity_save", {(article, "tags", tag): 1}, refusable=True, **arguments)

    def delete(self):
        row = self.latest(self.chance.choice(["blog.tag", "blog.article"]))
        return row and self.call("entity_delete", {(row, "exists"): -1}, refusable=True, entity=row)


def raised(amount):
    return {"price": {"add": amount / 100}}


def appended(field, word):
    return {"field": field, "find": END, "replace": f"{word} {END}"}


def source(title):
    return {"title": title, "url": "https://example.org/"}


NEVER_DONE = [Editor.bulk_that_fails_late, Editor.steps_that_fail_late]
EDITS = [
    *(Editor.add_to_price, Editor.bulk, Editor.steps_in_any_order, Editor.steps_that_find_their_rows, Editor.expect),
    *(Editor.write_in_a_shared_draft, Editor.save_a_shared_draft, Editor.draft_and_save, Editor.toggle_a_tag),
    *(Editor.inline, Editor.undo, Editor.add_a_row, Editor.use_a_passing_row, Editor.delete, *NEVER_DONE),
]
