"""What support staff ask for. Each job makes its calls, then holds the answer or the database to the ORM."""

from collections import Counter

from django.contrib.auth.models import User
from helpdesk.models import FollowUp, Ticket
from oscar.apps.order.models import Order

from benchmarks.jobs.agent import pk, same
from benchmarks.jobs.seed import LOG, SPAMMER
from benchmarks.jobs.shop import column

OPEN = {"status__in": ["Open", "Reopened"]}


def open_tickets():
    return Ticket.objects.filter(status__in=Ticket.OPEN_STATUSES)


def old_tickets(agent):
    """Which tickets from before 1 September are still open?"""
    items = agent.call(
        "entity_list",
        type="helpdesk.ticket",
        filters={**OPEN, "created__lt": "2026-09-01"},
        fields=["created", "assigned_to"],
        order=["created"],
    )["items"]
    expected = open_tickets().filter(created__date__lt="2026-09-01").order_by("created")
    same([pk(each["ref"]) for each in items], [each.pk for each in expected])


def workload(agent):
    """How many open tickets does each of us have in each queue?"""
    groups = agent.call(
        "entity_aggregate",
        type="helpdesk.ticket",
        filters=OPEN,
        group_by=["assigned_to", "queue"],
        totals={"n": "count"},
    )["groups"]
    found = {((each["assigned_to"] or {}).get("label"), each["queue"]["label"]): each["n"] for each in groups}
    same(found, dict(Counter(open_tickets().values_list("assigned_to__username", "queue__title"))))


def customer_on_the_phone(agent):
    """customer17@example.org is on the phone. What orders and tickets do they have?"""
    email = "customer17@example.org"
    orders, tickets = agent.steps(
        ("entity_list", {"type": "order.order", "search": email, "fields": ["date_placed", "status"]}),
        ("entity_list", {"type": "helpdesk.ticket", "filters": {"submitter_email": email}, "fields": ["status"]}),
    )
    same({pk(each["ref"]) for each in orders["items"]}, {each.pk for each in Order.objects.filter(user__email=email)})
    same({pk(each["ref"]) for each in tickets["items"]}, {t.pk for t in Ticket.objects.filter(submitter_email=email)})


def catch_up(agent):
    """Catch me up on ticket 290, and give me its link in the helpdesk."""
    loaded = agent.call("entity_load", entity="helpdesk.ticket:290", include=["followup"])
    agent.memory["followups"] = items = loaded["included"]["followup"]["items"]
    found = {each["values"]["comment"] for each in items}
    same(found, {each.comment for each in FollowUp.objects.filter(ticket=290)})
    same(loaded["url"], agent.connection.url.replace("/mcp", "/helpdesk/tickets/290/"))


def read_attachment(agent):
    """What does the log that the customer attached to that ticket say?"""
    followups = agent.steps(*(("entity_load", {"entity": each["ref"]}) for each in agent.memory["followups"]))
    [(ref, row)] = [(each["ref"], row) for each in followups for row in each["values"]["followupattachment_set"]]
    same(agent.call("file_read", entity=ref, field=f"followupattachment_set.{row['id']}.file")["text"], LOG)


def reply_and_resolve(agent):
    """Tell them on the ticket that their card has expired, and resolve it."""
    comment = "Your card has expired. Please try another."
    reply = {"ticket": 290, "title": "Resolved", "comment": comment, "public": True, "user": "me", "new_status": 3}
    agent.steps(
        ("entity_new", {"type": "helpdesk.followup", "values": reply}),
        ("entity_save", {"entity": {"$from": "0.entity"}}),
        ("entity_save", {"entity": "helpdesk.ticket:290", "values": {"status": "Resolved", "resolution": comment}}),
    )
    stored = FollowUp.objects.filter(comment=comment, public=True)
    same(list(stored.values_list("ticket", "ticket__status", "user__username")), [(290, 3, "manager")])


def take_critical_tickets(agent):
    """Assign me every open critical ticket that nobody has."""
    unowned, me = open_tickets().filter(priority=1, assigned_to=None), User.objects.get(username="manager")
    expected = column(Ticket, "assigned_to") | {each.pk: me.pk for each in unowned}
    same(unowned.exists(), expected=True)
    filters = {**OPEN, "priority": 1, "assigned_to__isnull": True}
    agent.carefully("entity_update_many", type="helpdesk.ticket", filters=filters, values={"assigned_to": "me"})
    same(column(Ticket, "assigned_to"), expected)


def delete_spam(agent):
    """Delete all the tickets from offers@spam.example."""
    before = column(Ticket, "submitter_email")
    same(SPAMMER in before.values(), expected=True)
    agent.carefully("entity_delete", type="helpdesk.ticket", filters={"submitter_email": SPAMMER})
    same(column(Ticket, "submitter_email"), {key: email for key, email in before.items() if email != SPAMMER})


def tickets_by_week(agent):
    """How many tickets came in each week of December?"""
    groups = agent.call(
        "entity_aggregate",
        type="helpdesk.ticket",
        filters={"created__gte": "2026-12-01", "created__lt": "2027-01-01"},
        group_by=["created__week"],
        totals={"tickets": "count"},
    )["groups"]
    weeks = Counter(each.created.isocalendar()[:2] for each in Ticket.objects.filter(created__month=12))
    same([each["tickets"] for each in groups], [count for _, count in sorted(weeks.items())])


JOBS = (
    old_tickets,
    workload,
    tickets_by_week,
    customer_on_the_phone,
    take_critical_tickets,
    delete_spam,
    catch_up,
    read_attachment,
    reply_and_resolve,
)
