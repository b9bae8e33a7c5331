"""Features through each caller, in milliseconds on the clock."""

import io
import json
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

from django.core.management import call_command

from benchmarks.scale.timing import message, outputs_of
from handrail.agents import AnthropicTools


@contextmanager
def stdio(site):
    command = [sys.executable, "-m", "django", "handrail", "stdio", "--user", site.user.username]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(name, arguments):
            print(json.dumps(message(name, arguments)), file=process.stdin, flush=True)
            outputs_of(process.stdout.readline())

        call("entity_types", {})  # This waits for the process to start.
        yield call


def through_each_caller(site, server, features, *, has_explorer=True):
    """Yield a table. ``features`` has, by name, a tool and a function that makes its arguments."""
    tools = AnthropicTools(site.user, server.catalogue().values())

    def agent(name, arguments):
        outcome = tools.reply({"id": "1", "type": "tool_use", "name": name, "input": arguments}).outcome
        assert outcome.ok, outcome.message

    def command_line(name, arguments):
        words = ["call", name, "--user", site.user.username, "--json", json.dumps(arguments)]
        call_command("handrail", *words, stdout=io.StringIO(), stderr=io.StringIO())

    def admin(name, arguments):
        page = site.page(f"/admin/handrail/explorer/{name}/?server={server.name}", {"json": json.dumps(arguments)})
        assert "&quot;isError&quot;: false" in page.text, name

    with stdio(site) as over_stdio:
        callers = {
            "HTTP": lambda name, arguments: site.call(name, **arguments),
            "stdio": over_stdio,
            "Agent": agent,
            "Command": command_line,
        } | ({"Admin": admin} if has_explorer else {})
        yield ["Milliseconds", *callers]
        for feature, (name, arguments) in features.items():
            times = [site.milliseconds(partial(call, name), arguments, seconds=0.3) for call in callers.values()]
            yield [feature, *(f"{time:.1f}" for time in times)]
