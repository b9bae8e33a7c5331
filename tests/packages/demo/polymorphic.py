"""django-polymorphic: the parent's admin hands each row to the admin of its own type."""

from django.contrib import admin
from django.db import models
from polymorphic.admin import PolymorphicChildModelAdmin, PolymorphicChildModelFilter, PolymorphicParentModelAdmin
from polymorphic.models import PolymorphicModel

from handrail import entities
from tests.packages.case import Case


class Project(PolymorphicModel):
    name = models.CharField(max_length=40)
    budget = models.IntegerField(default=0)
    remarks = models.CharField(max_length=40, blank=True)

    def __str__(self):
        return self.name


class ArtProject(Project):
    artist = models.CharField(max_length=40)


class ResearchProject(Project):
    supervisor = models.CharField(max_length=40)


@admin.register(ArtProject)
class ArtProjectAdmin(PolymorphicChildModelAdmin):
    base_model = Project
    exclude = ["remarks"]
    readonly_fields = ["budget"]


@admin.register(ResearchProject)
class ResearchProjectAdmin(PolymorphicChildModelAdmin):
    base_model = Project


@admin.register(Project)
class ProjectAdmin(PolymorphicParentModelAdmin):
    base_model = Project
    child_models = [ArtProject, ResearchProject]
    list_filter = [PolymorphicChildModelFilter]
    search_fields = ["name"]


entities.expose(Project, write=True, delete=True)
entities.expose(ArtProject, write=True, delete=True)
entities.expose(ResearchProject, write=True, delete=True)


def rows(user):
    ArtProject.objects.create(name="First", budget=100, remarks="Overspent", artist="Turner")
    ResearchProject.objects.create(name="Second", remarks="On time", supervisor="Winter")


CASES = {
    "polymorphic-parent": Case(Project, rows, refuses={"add"}),
    "polymorphic-child": Case(ArtProject, rows, add={"name": "New", "artist": "Klee"}, search=None),
}
