"""The newsroom with many rows."""

import random

from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.db import connection

from benchmarks.scale.timing import TimedSite
from blog.models import Article, Source
from blog.roles import staff_member

ARTICLE, AUTHOR, TAG = "blog.article", "blog.author", "blog.tag"
SEEDED = 1000
"""The rows of ``Site.fill`` have higher ids than this, and the example's own have lower ones."""
FILLED = {"id__gt": SEEDED}


def prose(length, seed=0):
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]
    return " ".join(chance.choices(words, k=length // 5))[:length].strip()


class Site(TimedSite):
    def __init__(self, quick):
        call_command("migrate", verbosity=0)
        call_command("seed", verbosity=0, stdout=None)
        user = staff_member("editor")
        codenames = ["use_explorer", "add_tag", "change_tag", "change_author"]
        user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
        super().__init__(user, quick)
        body = prose(1000)
        self.articles = Article.objects.bulk_create(
            Article(title=f"Story {n}", slug=f"story-{n}", body=body, author=self.user.author, price=1)
            for n in range(max(300, self.size(3000)))
        )
        Source.objects.bulk_create(Source(article=a, title="Notes", url="https://example.org/") for a in self.articles)

    def refs(self, count):
        return [f"{ARTICLE}:{article.pk}" for article in self.articles[:count]]

    def fill(self, model, count):
        """Give the tags or the authors so many rows beside the example's own. Return their ids."""
        with connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE id > %s", [SEEDED])
        ids = range(SEEDED + 1, SEEDED + 1 + count)
        model.objects.bulk_create(model(pk=pk, name=f"Name-{pk}") for pk in ids)
        return ids
