"""django-nested-admin: inlines inside the rows of an inline."""

import nested_admin
from django.contrib import admin
from django.db import models

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Course(Named):
    pass


class Lesson(Named):
    course = models.ForeignKey(Course, models.CASCADE, related_name="lessons")


class Exercise(Named):
    lesson = models.ForeignKey(Lesson, models.CASCADE, related_name="exercises")


class Hint(Named):
    exercise = models.ForeignKey(Exercise, models.CASCADE, related_name="hints")


class HintInline(nested_admin.NestedTabularInline):
    model = Hint
    extra = 0


class ExerciseInline(nested_admin.NestedStackedInline):
    model = Exercise
    extra = 0
    inlines = [HintInline]


class Verse(Named):
    lesson = models.ForeignKey(Lesson, models.CASCADE, related_name="verses")
    position = models.PositiveSmallIntegerField(default=0)


class VerseInline(nested_admin.SortableHiddenMixin, nested_admin.NestedTabularInline):
    model = Verse
    extra = 0
    sortable_field_name = "position"


class LessonInline(nested_admin.NestedStackedInline):
    model = Lesson
    extra = 0
    inlines = [ExerciseInline, VerseInline]


admin.site.register(Course, nested_admin.NestedModelAdmin, inlines=[LessonInline], search_fields=["name"])
entities.expose(Course, write=True, delete=True)


def rows(user):
    lesson = Course.objects.create(name="First").lessons.create(name="Knots")
    lesson.exercises.create(name="Bowline")
    lesson.exercises.create(name="Hitch").hints.create(name="Twice")
    Course.objects.create(name="Second")


CASES = {
    "nested-admin": Case(
        Course,
        rows,
        add={"name": "New", "lessons": {"add": [{"name": "Tides"}]}},
        change={"name": "Changed", "lessons": {"change": {"1": {"name": "Ropes"}}}},
    )
}
