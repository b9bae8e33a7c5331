from django.db import models


class Photo(models.Model):
    caption = models.CharField(max_length=50)
    file = models.ImageField(blank=True)
    cleared = models.BooleanField(default=True)
    secrecy = models.CharField(max_length=10, blank=True)
    """What the admin keeps from its users: "unlisted", "refused" or "file"."""

    def __str__(self):
        return self.caption


class Album(models.Model):
    name = models.CharField(max_length=50)
    cover = models.ForeignKey(Photo, models.PROTECT, limit_choices_to={"cleared": True}, related_name="+")
    photos = models.ManyToManyField(Photo, blank=True)

    def __str__(self):
        return self.name
