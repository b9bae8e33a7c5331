"""Does every job in one conversation, prints the table, and fails past the limits."""

import sys

from benchmarks.jobs import shop, support
from benchmarks.jobs.agent import Agent, Failed

MAX_CALLS = 45
MAX_BYTES = 100_000
DISCOVERY = ("entity_types", "entity_describe")


def report(connection, *, verbose):
    agent, faults = Agent(connection, verbose=verbose), []
    print("| Job | Calls | Of those, to learn names | Bytes read | Bytes on the wire |\n|---|--:|--:|--:|--:|")
    for job in (*shop.JOBS, *support.JOBS):
        start = len(agent.calls)
        try:
            job(agent)
        except Failed as error:
            faults.append(f"{job.__name__}: {error}")
        print_row(job.__doc__, agent.calls[start:])
    print_row(f"**All {len(shop.JOBS) + len(support.JOBS)}**", agent.calls)
    print(f"\n`tools/list` is {connection.send('tools/list')[1]:,} bytes.")
    if len(agent.calls) > MAX_CALLS or sum(call.read for call in agent.calls) > MAX_BYTES:
        faults.append(f"The limits are {MAX_CALLS} calls and {MAX_BYTES:,} bytes read.")
    if faults:
        sys.exit("\n".join(faults))


def print_row(name, calls):
    learning = sum(call.tool in DISCOVERY for call in calls)
    read, sent = sum(call.read for call in calls), sum(call.sent for call in calls)
    print(f"| {name} | {len(calls)} | {learning} | {read:,} | {sent:,} |")
