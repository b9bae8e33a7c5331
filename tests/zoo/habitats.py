"""Models whose delete takes every kind of thing with it."""

import django
from django.contrib.contenttypes.fields import GenericRelation
from django.db import models


class Pond(models.Model):
    name = models.CharField(max_length=50, unique=True)
    api_key = models.CharField(max_length=50, blank=True)
    stickers = GenericRelation("zoo.Sticker")
    upstream = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="downstream")
    neighbours = models.ManyToManyField("self", blank=True)
    dug_at = models.DateTimeField(auto_now_add=True)
    changed_at = models.DateTimeField(auto_now=True)

    def __str__(self):
        return self.name


class Lake(Pond):
    depth = models.IntegerField(default=0)


class Duck(models.Model):
    name = models.CharField(max_length=50)
    pond = models.ForeignKey(Pond, models.SET_DEFAULT, default=1, related_name="ducks")

    def __str__(self):
        return self.name


class Marsh(models.Model):
    """From Django 6.1, the database deletes and resets what points here."""

    name = models.CharField(max_length=50)


class Reed(models.Model):
    marsh = models.ForeignKey(Marsh, models.DB_CASCADE if django.VERSION >= (6, 1) else models.CASCADE)


class Heron(models.Model):
    marsh = models.ForeignKey(Marsh, models.DB_SET_NULL if django.VERSION >= (6, 1) else models.SET_NULL, null=True)
