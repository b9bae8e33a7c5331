from datetime import UTC, datetime

from django.contrib.auth.models import Permission
from django.core.files.base import ContentFile
from django.core.management import BaseCommand
from django.db import transaction
from django.utils.text import slugify

from blog.models import Article, Image, Tag
from blog.pictures import SCENES, landscape
from blog.roles import ROLES, staff_member

HANDRAIL_PAGES = {"editor": ["add_token", "use_explorer"], "contributor": ["add_token"]}
ARTICLES = [
    {
        "title": "Harbour ferry returns",
        "by": "contributor",
        "tags": ["transport", "coast"],
        "notes": "Check the fares with the harbour office before this runs.",
        "paragraphs": [
            "The harbour ferry will sail again in May, three winters after a storm took its landing stage.",
            "Boats leave every half hour from seven until dusk. The crossing takes twelve minutes, the road fifty.",
            "Bicycles travel free. Dogs travel free too, provided that they stay out of the wheelhouse.",
        ],
    },
    {
        "title": "A night on the moor",
        "by": "contributor",
        "status": "review",
        "hero": "Moor by moonlight",
        "tags": ["outdoors", "science"],
        "paragraphs": [
            "An hour's walk from the last street lamp, the sky has more stars than gaps.",
            "Volunteers come up each month to count them, and the count has risen since the town dimmed its lights.",
        ],
    },
    {
        "title": "The glacier's long retreat",
        "by": "editor",
        "status": "published",
        "hero": "Glacier in winter",
        "price": "2.50",
        "tags": ["science", "outdoors"],
        "paragraphs": [
            "Painted stones mark where the ice ended each summer. The oldest now stands in a birch wood.",
            "This year's stone went down forty paces beyond the last, on gravel that had never seen the sun.",
        ],
    },
    {
        "title": "Lavender growers expect a record year",
        "by": "editor",
        "status": "published",
        "hero": "Lavender fields",
        "price": "1.00",
        "tags": ["farming"],
        "paragraphs": [
            "A wet spring and a dry June have filled the terraces two weeks early.",
            "The distillery will run through the night, and the beekeepers have asked for more jars.",
        ],
    },
    {
        "title": "Council weighs a path through the dunes",
        "by": "editor",
        "tags": ["coast", "transport"],
        "notes": "Hold until the vote.",
        "paragraphs": [
            "A raised boardwalk would link the two beaches and keep feet off the grass that holds the sand.",
            "The council votes next month. The terns, who nest beside the route, have not been consulted.",
        ],
    },
]


class Command(BaseCommand):
    help = "Add the sample users, pictures and articles that are missing. Rows that exist are left as they are."

    @transaction.atomic
    def handle(self, *args, **options):
        users = {role: staff_member(role) for role in ROLES}
        for role, codenames in HANDRAIL_PAGES.items():
            permissions = Permission.objects.filter(content_type__app_label="handrail", codename__in=codenames)
            users[role].user_permissions.add(*permissions)
        for title in SCENES:
            if not Image.objects.filter(title=title).exists():
                Image.objects.create(title=title, file=ContentFile(landscape(title), f"{slugify(title)}.jpg"))
        for day, sample in enumerate(ARTICLES, start=1):
            if not Article.objects.filter(slug=slugify(sample["title"])).exists():
                add_article(sample, users[sample["by"]].author, day)
        if options["verbosity"]:
            self.stdout.write(
                f"The newsroom has {Article.objects.count()} articles and {Image.objects.count()} images."
            )


def add_article(sample, author, day):
    status = sample.get("status", "draft")
    article = Article.objects.create(
        title=sample["title"],
        slug=slugify(sample["title"]),
        body="\n\n".join(sample["paragraphs"]),
        status=status,
        author=author,
        hero=Image.objects.filter(title=sample.get("hero", "")).first(),
        hero_alt=sample.get("hero", ""),
        price=sample.get("price", "0.00"),
        published_at=datetime(2026, 6, day, 9, tzinfo=UTC) if status == "published" else None,
        notes=sample.get("notes", ""),
    )
    article.tags.set(Tag.objects.get_or_create(name=name)[0] for name in sample["tags"])
    article.sources.create(title="Background", url=f"https://example.org/{article.slug}")
