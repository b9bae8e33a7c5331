from decimal import Decimal

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models


class Author(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    name = models.CharField(max_length=100)
    bio = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self):
        return self.name


class Tag(models.Model):
    name = models.CharField(max_length=40, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self):
        return self.name


class Image(models.Model):
    title = models.CharField(max_length=120)
    file = models.ImageField(upload_to="images/")

    class Meta:
        ordering = ["title"]

    def __str__(self):
        return self.title


class Article(models.Model):
    class Status(models.TextChoices):
        DRAFT = "draft"
        REVIEW = "review", "In review"
        PUBLISHED = "published"

    title = models.CharField(max_length=120)
    slug = models.SlugField(max_length=120, unique=True)
    body = models.TextField()
    status = models.CharField(max_length=10, choices=Status, default=Status.DRAFT)
    author = models.ForeignKey(Author, models.PROTECT, related_name="articles")
    tags = models.ManyToManyField(Tag, blank=True, related_name="articles")
    hero = models.ForeignKey(Image, models.SET_NULL, null=True, blank=True, related_name="articles")
    hero_alt = models.CharField("hero description", max_length=200, blank=True)
    price = models.DecimalField(
        max_digits=6,
        decimal_places=2,
        default=Decimal("0.00"),
        validators=[MinValueValidator(0)],
        help_text="What a reader without a subscription pays.",
    )
    published_at = models.DateTimeField(null=True, blank=True)
    updated_at = models.DateTimeField(auto_now=True)
    notes = models.TextField(blank=True, help_text="For editors only.")

    class Meta:
        permissions = [("publish_article", "Can edit and publish anyone's article")]

    def __str__(self):
        return self.title


class Source(models.Model):
    article = models.ForeignKey(Article, models.CASCADE, related_name="sources")
    title = models.CharField(max_length=120)
    url = models.URLField("URL")

    def __str__(self):
        return self.title
