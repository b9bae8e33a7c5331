"""Each of the newsroom's features through each caller."""

import itertools

from django.conf import settings

from benchmarks.scale.callers import through_each_caller
from benchmarks.scale.site import ARTICLE, AUTHOR, FILLED, TAG, prose
from blog.models import Article, Author, Tag
from handrail import HandleStore
from newsroom.urls import server


def features(site):
    """By name: the tool, and a function that makes its arguments."""
    serial = itertools.count()
    small, large = site.refs(2)
    Article.objects.filter(pk=site.articles[1].pk).update(body=f"{prose(site.size(500_000))} Colophon.")
    stored = HandleStore(site.user).store(prose(site.size(1_000_000)))
    tag, author = Tag.objects.first().pk, site.user.author.pk

    def draft(entity, **edit):
        edit = edit or {"find": "Colophon", "replace": f"{next(serial)} Colophon"}
        return site.call(
            "field_edit_text" if "find" in edit else "field_set_value", entity=entity, **{"field": "body"} | edit
        )

    def new():
        sources = {"add": [{"title": "S", "url": "https://example.org/"}] * 3}
        return {
            "type": ARTICLE,
            "values": {"title": f"New {next(serial)}", "body": "B", "author": author, "sources": sources},
        }

    def retitle():
        return {"entity": small, "values": {"title": f"Title {next(serial)}"}}

    def steps():
        edit = {"entity": large, "field": "body", "find": "Colophon", "replace": f"{next(serial)} Colophon"}
        save = {"entity": {"$from": "0.entity"}}
        return {"steps": [{"tool": "field_edit_text", "arguments": edit}, {"tool": "entity_save", "arguments": save}]}

    def search():
        return {"type": ARTICLE, "search": "story", "limit": 200}

    assert len(site.call("entity_list", **search())["items"]) == 200
    few, tags = 4 if site.quick else 40, site.fill(Tag, settings.HANDRAIL["JOB_ROWS"] + 1)
    chosen = site.refs(few + 2)[2:]

    def table():
        return {"type": TAG, "text": "id,name\n" + "".join(f"{pk},Name-{pk} {next(serial)}\n" for pk in tags[:few])}

    def replacement():
        return {"type": ARTICLE, "entities": chosen, "values": {"title": {"find": "Story", "replace": "Story."}}}

    def changes():
        saves = (site.call("entity_save", entity=ref, values={"price": {"add": 1}}) for ref in chosen[: few // 4])
        return {"changes": [save["change"] for save in saves]}

    def long_edit():
        return {"type": AUTHOR, "filters": FILLED, "values": {"name": f"Name {next(serial)}"}}

    def job():
        return {"job": site.call("entity_update_many", **long_edit())["job"]}

    site.fill(Author, len(tags))
    totals = {"type": ARTICLE, "group_by": ["status", "updated_at__month"], "totals": {"takings": {"sum": "price"}}}
    return {
        "Types": ("entity_types", dict),
        "Describe": ("entity_describe", lambda: {"type": ARTICLE}),
        "List 25": ("entity_list", lambda: {"type": ARTICLE}),
        "Search, list 200": ("entity_list", search),
        "Search across types": ("entity_search", lambda: {"query": "ferry"}),
        "Totals by status and month": ("entity_aggregate", lambda: totals),
        "Link to an export": ("entity_export", lambda: {"type": TAG}),
        "Choices": ("field_choices", lambda: {"type": ARTICLE, "field": "tags"}),
        "Load": ("entity_load", lambda: {"type": ARTICLE, "id": site.articles[0].pk}),
        "Find in 500 KB": ("field_get_value", lambda: {"entity": large, "field": "body", "find": "colophon"}),
        "Set a field": ("field_set_value", lambda: {"entity": small, "field": "tags", "value": [tag]}),
        "New, with 3 inline rows": ("entity_new", new),
        "Diff 500 KB": ("entity_diff", lambda: {"entity": draft(large)["entity"]}),
        "Discard": ("entity_discard", lambda: {"entity": draft(small, value="Other")["entity"]}),
        "Save": ("entity_save", retitle),
        "Edit 500 KB and save": ("run_steps", steps),
        f"Update {few}": (
            "entity_update_many",
            lambda: {"type": ARTICLE, "entities": chosen, "values": {"price": {"add": 1}}},
        ),
        f"Find and replace in {few}": ("entity_update_many", replacement),
        f"Import {few} tags": ("entity_import", table),
        f"Action on {few}": ("entity_action", lambda: {"action": "publish", "entities": chosen}),
        "History": ("entity_history", lambda: {"entity": small}),
        "Undo": ("entity_undo", lambda: {"change": site.call("entity_save", **retitle())["change"]}),
        f"Undo {few // 4} changes": ("entity_undo", changes),
        "Propose": ("entity_save", lambda: {"entity": f"{AUTHOR}:{author}", "values": {"bio": f"B {next(serial)}"}}),
        "Start a job (the command does the work)": ("entity_update_many", long_edit),
        "Status of a job": ("job_status", job),
        "Cancel a job": ("job_cancel", job),
        "Delete": (
            "entity_delete",
            lambda: {"entity": site.call("entity_save", entity=site.call("entity_new", **new())["entity"])["ref"]},
        ),
        "Upload link": ("file_upload_link", dict),
        "Read a page of 1 MB": ("handle_read", lambda: {"handle": stored}),
        "Picker App": ("media_pick", dict),
        "Review App": ("entity_review", lambda: {"entity": draft(small, value=prose(1000, next(serial)))["entity"]}),
    }


def tables(site):
    yield through_each_caller(site, server, features(site))
