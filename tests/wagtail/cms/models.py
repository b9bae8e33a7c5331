from django import forms
from django.contrib.contenttypes.fields import GenericRelation
from django.db import models
from modelcluster.contrib.taggit import ClusterTaggableManager
from modelcluster.fields import ParentalKey, ParentalManyToManyField
from modelcluster.models import ClusterableModel
from taggit.models import TaggedItemBase
from wagtail.admin.forms import WagtailAdminPageForm
from wagtail.admin.panels import FieldPanel, InlinePanel, MultiFieldPanel, PublishingPanel
from wagtail.fields import RichTextField, StreamField
from wagtail.models import (
    DraftStateMixin,
    LockableMixin,
    Orderable,
    Page,
    RevisionMixin,
    TranslatableMixin,
    WorkflowMixin,
)
from wagtail.snippets.models import register_snippet

from tests.wagtail.cms.blocks import Body


@register_snippet
class Category(models.Model):
    """A snippet without drafts."""

    name = models.CharField(max_length=40, unique=True)
    rank = models.IntegerField(default=0)

    def __str__(self):
        return self.name


@register_snippet
class Notice(WorkflowMixin, DraftStateMixin, LockableMixin, RevisionMixin, TranslatableMixin, ClusterableModel):
    """A snippet with drafts, locks, workflows and translations."""

    title = models.CharField(max_length=80)
    text = models.TextField(blank=True)
    workflow_states = GenericRelation(
        "wagtailcore.WorkflowState",
        content_type_field="base_content_type",
        object_id_field="object_id",
        related_query_name="notice",
        for_concrete_model=False,
    )

    panels = ["title", "text", InlinePanel("lines"), PublishingPanel()]

    class Meta(TranslatableMixin.Meta):
        pass

    def __str__(self):
        return self.title


class NoticeLine(Orderable):
    notice = ParentalKey(Notice, related_name="lines")
    text = models.CharField(max_length=80)


@register_snippet
class Sidebar(ClusterableModel):
    """A snippet without drafts, with blocks of its own and in an inline panel."""

    body = StreamField(Body(), min_num=1)
    note = RichTextField(null=True, blank=True)

    panels = ["body", "note", InlinePanel("boxes")]


class Box(Orderable):
    sidebar = ParentalKey(Sidebar, related_name="boxes")
    body = StreamField(Body(), blank=True)


class HomePage(Page):
    template = "cms/page.html"
    parent_page_types = ["wagtailcore.Page"]


class IndexPage(Page):
    template = "cms/page.html"
    intro = models.TextField(blank=True)

    content_panels = [*Page.content_panels, "intro"]
    parent_page_types = ["cms.HomePage"]
    subpage_types = ["cms.ArticlePage", "cms.EventPage"]


class ContactPage(Page):
    template = "cms/page.html"
    max_count = 1
    subpage_types = []


class ArticleTag(TaggedItemBase):
    content_object = ParentalKey("cms.ArticlePage", related_name="tagged_items")


class ArticlePage(Page):
    """A page with rich text and blocks."""

    template = "cms/page.html"
    intro = RichTextField(blank=True)
    teaser = RichTextField(blank=True, features=["bold", "link"])
    body = StreamField(Body(), blank=True)
    cover = models.ForeignKey("wagtailimages.Image", models.SET_NULL, null=True, blank=True, related_name="+")
    tags = ClusterTaggableManager(through=ArticleTag, blank=True)

    content_panels = [*Page.content_panels, "intro", "teaser", "body", "cover", "tags"]
    parent_page_types = ["cms.IndexPage"]


class EventTag(TaggedItemBase):
    content_object = ParentalKey("cms.EventPage", related_name="tagged_items")


class EventForm(WagtailAdminPageForm):
    def clean(self):
        data = super().clean()
        if (data.get("seats") or 0) > 500:
            self.add_error("seats", "The hall has 500 seats.")
        return data


class EventPage(Page):
    """A page with inline panels, relations, and panels that not everyone sees or edits."""

    template = "cms/page.html"
    place = models.CharField(max_length=80)
    seats = models.IntegerField(null=True, blank=True)
    code = models.CharField(max_length=10, blank=True)
    budget = models.IntegerField(default=0)
    memo = models.TextField(blank=True)
    see_also = models.ForeignKey(Page, models.SET_NULL, null=True, blank=True, related_name="+")
    categories = ParentalManyToManyField(Category, blank=True)
    tags = ClusterTaggableManager(through=EventTag, blank=True)

    base_form_class = EventForm
    content_panels = [
        *Page.content_panels,
        "place",
        "seats",
        FieldPanel("code", read_only=True),
        FieldPanel("budget", permission="cms.plan_events"),
        MultiFieldPanel(["memo"], heading="Planning", permission="cms.plan_events"),
        "see_also",
        FieldPanel("categories", widget=forms.CheckboxSelectMultiple),
        "tags",
        InlinePanel("speakers", max_num=3),
    ]
    parent_page_types = ["cms.IndexPage"]

    class Meta:
        permissions = [("plan_events", "Can plan events")]


class Speaker(Orderable, ClusterableModel):
    page = ParentalKey(EventPage, related_name="speakers")
    name = models.CharField(max_length=40)
    subject = models.ForeignKey(Category, models.SET_NULL, null=True, blank=True, related_name="+")

    panels = ["name", "subject", InlinePanel("talks")]


class Talk(Orderable):
    speaker = ParentalKey(Speaker, related_name="talks")
    title = models.CharField(max_length=40)


class Berth(models.Model):
    """A model with a ``ModelViewSet``, which is no snippet."""

    name = models.CharField(max_length=40)
    length = models.IntegerField(default=10)
    is_reserved = models.BooleanField(default=False)

    def __str__(self):
        return self.name
