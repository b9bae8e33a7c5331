"""The outputs of the contenders that use pydantic."""

from pydantic import BaseModel

from benchmarks.shop.models import Product


class Sum(BaseModel):
    total: int


class Offer(BaseModel):
    name: str
    price: str


def offer(id):
    product = Product.objects.get(pk=id)
    return Offer(name=product.name, price=str(product.price))
