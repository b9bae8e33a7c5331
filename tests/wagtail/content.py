"""What Wagtail's migrations would have made, and a few pages and users."""

from functools import cached_property

from django.contrib.auth.models import Group, Permission, User
from django.contrib.contenttypes.models import ContentType
from django.core.cache import cache
from wagtail.models import (
    Collection,
    GroupApprovalTask,
    GroupPagePermission,
    Locale,
    Page,
    Site,
    Workflow,
    WorkflowContentType,
    WorkflowPage,
    WorkflowTask,
)

from tests.wagtail.cms.models import ArticlePage, EventPage, HomePage, IndexPage, Notice, Speaker

SNIPPETS = [f"{verb}_{model}" for verb in ("add", "change", "delete") for model in ("category", "notice")]


def member(name, page=None, on_pages=(), permissions=()):
    """Return a user of Wagtail's admin, who is not staff, in a group of their own."""
    group = Group.objects.create(name=name)
    group.permissions.set(Permission.objects.filter(codename__in=["access_admin", *permissions]))
    for verb in on_pages:
        permission = Permission.objects.get(content_type__app_label="wagtailcore", codename=f"{verb}_page")
        GroupPagePermission.objects.create(group=group, page=page, permission=permission)
    user = User.objects.create_user(name, f"{name}@example.org")
    user.groups.add(group)
    return user


def publish(parent, page):
    """Add a live page with one revision."""
    parent.add_child(instance=page)
    page.save_revision().publish()
    return fresh(page)


def fresh(row):
    """Return a row as it is stored. For a live page, that is what visitors see."""
    return type(row).objects.get(pk=row.pk)


def latest(row):
    """Return a row as its editor opens it."""
    return fresh(row).get_latest_revision_as_object()


class Content:
    """A home page with the index ``news``. The rest is made when a test first asks for it."""

    def __init__(self):
        cache.clear()
        self.english, self.french = (Locale.objects.create(language_code=code) for code in ("en", "fr"))
        self.collection = Collection.add_root(name="Root")
        self.root = Page.add_root(title="Root", slug="root")
        self.home = publish(self.root, HomePage(title="Home", slug="home"))
        Site.objects.create(hostname="testserver", root_page=self.home, is_default_site=True)
        self.news = publish(self.home, IndexPage(title="News", slug="news", intro="From the harbour."))

    @cached_property
    def article(self):
        body = [("heading", "The ferry"), ("paragraph", "<p>It sails again in <b>May</b>.</p>")]
        return publish(self.news, ArticlePage(title="Ferry returns", slug="ferry", intro="<p>At last.</p>", body=body))

    @cached_property
    def event(self):
        speakers = [Speaker(name=name, sort_order=position) for position, name in enumerate(["Ada", "Ben"])]
        values = {"place": "Pier", "seats": 40, "code": "R1", "budget": 900, "memo": "Ask the mayor."}
        return publish(self.news, EventPage(title="Regatta", slug="regatta", speakers=speakers, **values))

    @cached_property
    def notice(self):
        notice = Notice.objects.create(title="High tide", text="At noon.")
        notice.save_revision().publish()
        return fresh(notice)

    @cached_property
    def editor(self):
        """Adds and edits every page and snippet, and publishes none."""
        return member("editor", self.home, ["add", "change"], SNIPPETS)

    @cached_property
    def moderator(self):
        """Also publishes, locks, translates and plans events, and reviews in ``workflow``."""
        more = ["publish_notice", "lock_notice", "unlock_notice", "submit_translation", "plan_events"]
        more += [f"{verb}_redirect" for verb in ("add", "change", "delete")]
        return member("moderator", self.root, ["add", "change", "publish", "lock", "unlock"], [*SNIPPETS, *more])

    @cached_property
    def author(self):
        """Adds pages under ``news``, and edits only their own."""
        return member("author", self.news, ["add"])

    @cached_property
    def workflow(self):
        workflow, task = Workflow.objects.create(name="Review"), GroupApprovalTask.objects.create(name="Approval")
        task.groups.set(self.moderator.groups.all())
        WorkflowTask.objects.create(workflow=workflow, task=task, sort_order=0)
        WorkflowPage.objects.create(workflow=workflow, page=self.root)
        WorkflowContentType.objects.create(workflow=workflow, content_type=ContentType.objects.get_for_model(Notice))
        return workflow
