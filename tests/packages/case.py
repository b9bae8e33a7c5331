"""What a module in ``demo`` declares, so that the harness can compare the admin's pages with the tools."""

from collections.abc import Callable
from dataclasses import dataclass, field

from django.contrib import admin

STEPS = ["list", "search", "load", "add", "change", "delete"]


@dataclass
class Case:
    """A model, its starting rows, and what the user does with it. Values are written as the tools take them."""

    model: type
    rows: Callable | None = None
    """Makes the starting rows, whose ids count from 1, given the user. By default they are "First" and "Second"."""
    row: int = 1
    """The id of the row to load, change and delete."""
    add: dict = field(default_factory=lambda: {"name": "New"})
    change: dict = field(default_factory=lambda: {"name": "Changed"})
    search: str | None = "first"
    """None where the change list has no search box."""
    refuses: set = field(default_factory=set)
    """The steps that the admin refuses."""
    stands_for: dict = field(default_factory=dict)
    """Each field that only the tools have, and the page's fields that it may replace."""
    hidden: set = field(default_factory=set)
    """The page's hidden inputs, which neither a person nor the tools are shown."""
    ignore: set = field(default_factory=set)
    """Each ``table.column`` that is bound to differ."""
    list_query: dict = field(default_factory=dict)
    site: admin.AdminSite = field(default_factory=lambda: admin.site)
    settings: dict = field(default_factory=dict)
