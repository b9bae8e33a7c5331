import msgspec
from django.urls import path
from django_mcpz.bearer_tokens.auth import token_auth
from django_mcpz.bearer_tokens.models import Token
from django_mcpz.server import MCPServer, public

from benchmarks import works
from benchmarks.shop.models import Product
from benchmarks.shop.site import wsgi


class Key(msgspec.Struct):
    id: int


class Offer(msgspec.Struct):
    name: str
    price: str


class Numbers(msgspec.Struct):
    a: int
    b: int


class Sum(msgspec.Struct):
    total: int


def read_product(request, params: Key) -> Offer:
    """Read a product."""
    product = Product.objects.get(pk=params.id)
    return Offer(name=product.name, price=str(product.price))


def add(request, params: Numbers) -> Sum:
    """Add two numbers."""
    return Sum(total=params.a + params.b)


def application(work):
    authenticated = works.WORKS[work].authenticated
    server = MCPServer(name="shop", version="1", auth=token_auth if authenticated else public)
    for name, function in works.catalogue(work, read_product, add).items():
        permission = works.permission_of(name) if authenticated else None
        server.tool(name=name, description=function.__doc__, read_only=True, permission=permission)(function)
    return wsgi([path("mcp", server)])


def issue_token(user):
    return Token.create(name="benchmark", user=user)[1]
