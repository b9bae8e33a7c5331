from io import StringIO

from django.core.management import call_command

from benchmarks import works
from benchmarks.contenders.records import Offer, Sum, offer
from benchmarks.shop.models import Bundle, Category, Product
from benchmarks.shop.site import wsgi
from benchmarks.works import Exchange, outputs, row_of, stock_of
from handrail import ANY_USER, entities, tool
from handrail.mcp import Anonymous, Server, Tokens

entities.expose(Category)
entities.expose(Product, write=True)
entities.expose(Bundle, write=True)


def read_product(id: int) -> Offer:
    """Read a product."""
    return offer(id)


def add(a: int, b: int) -> Sum:
    """Add two numbers."""
    return Sum(total=a + b)


def application(work):
    if work in EXCHANGES:
        return wsgi(Server("shop", tools=entities.TOOLS).urls)
    authenticated = works.WORKS[work].authenticated
    tools = [
        tool(name=name, permission=works.permission_of(name) if authenticated else ANY_USER, operation="read")(body)
        for name, body in works.catalogue(work, read_product, add).items()
    ]
    return wsgi(Server("shop", tools=tools, auth=Tokens() if authenticated else Anonymous()).urls)


def issue_token(user):
    printed = StringIO()
    call_command("handrail", "token", user.username, stdout=printed, stderr=StringIO())
    return printed.getvalue().strip()


def exchanges(kind, suffix):
    def update(number):
        stock = stock_of(number)
        entity = f"{kind}:{row_of(number)}"
        return "entity_save", {"entity": entity, "values": {"stock": stock + 1}, "expect": {"stock": stock}}

    def check_load(result, number):
        works.check_product(values := outputs(result)["values"], row_of(number))
        if suffix:
            works.check_parts(values["parts"])

    return {
        f"load{suffix}": Exchange(lambda number: ("entity_load", {"entity": f"{kind}:{row_of(number)}"}), check_load),
        f"list{suffix}": Exchange(
            lambda number: ("entity_list", {"type": kind, "fields": works.FIELDS, "limit": works.PAGE}),
            lambda result, number: works.check_page([item["values"] for item in outputs(result)["items"]]),
        ),
        f"update{suffix}": Exchange(update, lambda result, number: works.require(outputs(result)["saved"], result)),
    }


EXCHANGES = exchanges("shop.product", "") | exchanges("shop.bundle", "-custom")
