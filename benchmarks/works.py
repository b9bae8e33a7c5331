"""The work that is timed: what each request asks, and what a right reply holds."""

import json
from collections.abc import Callable
from dataclasses import dataclass

PERMISSIONS = [
    f"shop.{verb}_{model}" for model in ("product", "category") for verb in ("view", "add", "change", "delete")
]
ROWS = 200
TOOLS = 200
PAGE = 50
PRICE = "19.90"
DESCRIPTION = "A sturdy thing, well made."
PARTS = ["Box", "Lid", "Handle"]
FIELDS = ["name", "description", "status", "category", "price", "stock", "updated_at"]


class WrongReply(Exception):
    pass


def require(holds, reply):
    if not holds:
        raise WrongReply(str(reply)[:1000])


def row_of(number):
    """Requests take the rows in turn."""
    return number % ROWS + 1


def stock_of(number):
    """What the row holds before this request's update. Each update adds one."""
    return number // ROWS


def name_of(row):
    return f"Product {row}"


def catalogue(work, read_product, add):
    """Return the tools that a server has for this work, as functions by name."""
    if work in ("tools", "permitted-tools"):
        return {f"add_{index}": add for index in range(TOOLS)}
    return {"read_product": read_product} if work == "read" else {"add": add}


def permission_of(name):
    """The long list's tools take the permissions in turn."""
    return PERMISSIONS[int(name.removeprefix("add_")) % len(PERMISSIONS) if name.startswith("add_") else 0]


def outputs(result):
    require(not result.get("isError"), result)
    return json.loads(result["content"][-1]["text"])


def check_product(values, row):
    expected = {"name": name_of(row), "description": DESCRIPTION, "price": PRICE, "status": "live"}
    require(values.keys() >= set(FIELDS) and values.items() >= expected.items(), values)


def check_parts(parts):
    require([part["name"] for part in parts] == PARTS, parts)


def check_page(products):
    require(len(products) == PAGE, products)
    for row, values in enumerate(products, start=1):
        check_product(values, row)


def check_outputs(result, expected):
    require(outputs(result) == result.get("structuredContent") == expected, result)


def check_tools(result, number):
    names = {tool["name"] for tool in result["tools"] if "a" in tool["inputSchema"]["properties"]}
    require(names == {f"add_{index}" for index in range(TOOLS)}, result)
    require(all("outputSchema" in tool for tool in result["tools"]), result)


@dataclass(frozen=True)
class Exchange:
    """``call`` gives the nth request's tool and arguments (None for tools/list); ``check`` judges its result."""

    call: Callable[[int], tuple[str, dict] | None]
    check: Callable[[dict, int], object]


@dataclass(frozen=True)
class Work:
    title: str
    exchange: Exchange | None = None  # None where each contender has ready-made tools of its own
    authenticated: bool = True
    writes: bool = False


READ = Exchange(
    lambda number: ("read_product", {"id": row_of(number)}),
    lambda result, number: check_outputs(result, {"name": name_of(row_of(number)), "price": PRICE}),
)
ADD = Exchange(
    lambda number: ("add", {"a": number % 100, "b": 2}),
    lambda result, number: check_outputs(result, {"total": number % 100 + 2}),
)
LIST = Exchange(lambda number: None, check_tools)

WORKS = {
    "read": Work("Token, group permission, read one row", READ),
    "add": Work("Add two numbers, no authentication", ADD, authenticated=False),
    "tools": Work(f"tools/list, {TOOLS} tools", LIST, authenticated=False),
    "permitted-tools": Work(f"tools/list, {TOOLS} tools, a permission on each", LIST),
    "load": Work("Load one entity"),
    "list": Work(f"List {PAGE} entities"),
    "update": Work("Update one field", writes=True),
    "load-custom": Work("Load one entity with its inline, custom admin"),
    "list-custom": Work(f"List {PAGE} entities, custom admin"),
    "update-custom": Work("Update one field, custom admin", writes=True),
}
