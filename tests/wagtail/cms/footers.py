from django.db import models
from wagtail.models import DraftStateMixin, RevisionMixin
from wagtail.snippets.models import register_snippet


@register_snippet
class Footer(DraftStateMixin, RevisionMixin, models.Model):
    """A snippet with drafts and no locks."""

    text = models.CharField(max_length=80)

    panels = ["text"]

    def __str__(self):
        return self.text
