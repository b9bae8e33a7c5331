"""The newsroom, whose worker dies between the commit and the reply when it saves the tag "fatal"."""

import os
import signal

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from blog.models import Tag
from handrail import entities
from tests.urls import urlpatterns  # noqa: F401

entities.unexpose(Tag)
entities.expose(Tag, write=True)


@receiver(post_save, sender=Tag)
def die_after_the_commit(instance, **kwargs):
    if instance.name == "fatal":
        transaction.on_commit(lambda: os.kill(os.getpid(), signal.SIGKILL))
