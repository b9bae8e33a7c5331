"""Times work on many rows at once, beside the best other way to do the same. Every result is checked in the tables.

CPU time leaves out what a database server does, so each lead is also given by the clock.
"""

from benchmarks.lane import Remote

WORKS = {
    "bulk-edit": ("Bulk edit, plain admin", "django-import-export"),
    "bulk-import-changes": ("Import of changes, plain admin", "django-import-export"),
    "bulk-import-new": ("Import of new rows, plain admin", "django-import-export"),
    "bulk-import-floor": ("The same as bare Django calls, with a history", "django-import-export"),
    "bulk-export": ("Export as CSV, plain admin", "django-import-export"),
    "bulk-edit-custom": ("Bulk edit, custom admin", "the admin's post for each row"),
    "bulk-import-custom": ("Import of changes, custom admin", "the admin's post for each row"),
    "bulk-undo": ("Undo of a bulk edit", "Handrail's bulk edit"),
    "bulk-undo-import": ("Undo of an import of new rows", "Handrail's import"),
    "bulk-proposal": ("Proposal of a bulk edit", "Handrail's bulk edit"),
    "bulk-approval": ("Approval of a bulk edit", "Handrail's bulk edit"),
    "bulk-total": ("Sum of a column", "the same ORM query"),
    "bulk-totals": ("Sum for each status", "the same ORM query"),
}
"""Each work's title, and what Handrail is measured against."""
ROWS = 10_000
CUSTOM_ROWS = 1000
"""The custom admin takes milliseconds for each row on both sides, however many there are."""
ROWS_FOR_TOTALS = 100
"""A total runs over this many times the rows of the other works."""
_COLUMNS = ("Work", "Rows", "CPU ms", "Queries", "Beside", "CPU ms", "Queries", "Handrail's lead", "By the clock")


def report(works, database, settings, options):
    """Print a table of the works. The process is one of its own, with Handrail and django-import-export installed."""
    with Remote("benchmarks.bulk.lane") as lane:
        lane("start", settings)
        print(f"\n### Many rows at once ({database})\n", flush=True)
        if not options.profile:
            print(f"| {' | '.join(_COLUMNS)} |\n|---|---:|---:|---:|---|---:|---:|---:|---:|", flush=True)
        for work in works:
            title, peer = WORKS[work]
            rows = options.rows or (CUSTOM_ROWS if work.endswith("-custom") else ROWS)
            rows *= ROWS_FOR_TOTALS if work.startswith("bulk-total") else 1
            if options.profile:
                lane("profile", work, rows)
                continue
            ours, theirs = lane("measure", work, rows, options.seconds)
            (cpu, clock, queries), (their_cpu, their_clock, their_queries) = ours, theirs
            cells = f"{rows:,} | {cpu * 1000:,.0f} | {queries:,} | {peer} | {their_cpu * 1000:,.0f} | {their_queries:,}"
            leads = f"**{their_cpu / cpu:.2f}x** | {their_clock / clock:.2f}x ({clock * 1000:,.0f} ms)"
            print(f"| {title} | {cells} | {leads} |", flush=True)
