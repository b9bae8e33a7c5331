"""django-admin-sortable2: a list and an inline whose rows are dragged into order."""

from adminsortable2.admin import SortableAdminMixin, SortableTabularInline
from django.contrib import admin
from django.db import models

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Album(Named):
    position = models.PositiveIntegerField(default=0, db_index=True)

    class Meta:
        ordering = ["position"]


class Track(Named):
    album = models.ForeignKey(Album, models.CASCADE, related_name="tracks")
    position = models.PositiveIntegerField(default=0, db_index=True)

    class Meta:
        ordering = ["position"]


class TrackInline(SortableTabularInline):
    model = Track
    extra = 0


@admin.register(Album)
class AlbumAdmin(SortableAdminMixin, admin.ModelAdmin):
    inlines = [TrackInline]
    search_fields = ["name"]


entities.expose(Album, write=True, delete=True)


def rows(user):
    album = Album.objects.create(name="First", position=2)
    Album.objects.create(name="Second", position=1)
    Album.objects.create(name="Third", position=3)
    for position, name in enumerate(["Intro", "Theme", "Finale"], 1):
        album.tracks.create(name=name, position=position)


CASES = {
    "sortable2-list": Case(Album, rows),
    "sortable2-inline": Case(
        Album,
        rows,
        add={"name": "New", "tracks": {"add": [{"name": "One"}, {"name": "Two"}]}},
        change={"tracks": {"add": [{"name": "Encore"}], "change": {"1": {"name": "Overture"}}, "remove": [2]}},
    ),
}
