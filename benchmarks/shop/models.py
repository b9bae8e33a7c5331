from django.conf import settings
from django.db import models


class Category(models.Model):
    name = models.CharField(max_length=50)

    def __str__(self):
        return self.name


class Ware(models.Model):
    name = models.CharField(max_length=100)
    description = models.TextField()
    status = models.CharField(max_length=10, choices=[("draft", "Draft"), ("live", "Live")], default="live")
    category = models.ForeignKey(Category, models.PROTECT)
    price = models.DecimalField(max_digits=8, decimal_places=2)
    stock = models.IntegerField(default=0)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        abstract = True

    def __str__(self):
        return self.name


class Product(Ware):
    """A product has the plain admin."""


class Bundle(Ware):
    """A bundle has the admin with an inline, fields for each user and a view of its own."""

    margin = models.IntegerField(default=0)


class Part(models.Model):
    bundle = models.ForeignKey(Bundle, models.CASCADE, related_name="parts")
    name = models.CharField(max_length=100)
    quantity = models.PositiveIntegerField(default=1)

    def __str__(self):
        return self.name


class Token(models.Model):
    """For the contenders that bring no token table."""

    digest = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)

    def __str__(self):
        return self.digest
