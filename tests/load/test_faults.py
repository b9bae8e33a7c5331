"""Workers are killed, the database crashes and clients hang up."""

import itertools
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from http.client import HTTPConnection, HTTPException

import pytest
from django.db import connections

from blog.models import Article
from handrail.models import Edit, Note
from tests.load.clients import LATEST, OLDER, Remote, eventually, serve_site, size, step
from tests.load.edits import END, appended, raised, source
from tests.wire import ref

pytestmark = [
    pytest.mark.load,
    pytest.mark.django_db(transaction=True),
    pytest.mark.parametrize("server", ["gunicorn", "uvicorn"]),
]

CRASH = os.environ.get("HANDRAIL_TEST_CRASH")
CLIENTS = 6


def kill_worker(site, process):
    assert process != site.process.pid
    assert os.getpgid(process) == site.process.pid
    os.kill(process, signal.SIGKILL)


def answer(remote, tool, /, **arguments):
    """The outputs, or ``None`` if the call or the connection failed."""
    try:
        reply = remote.call(tool, **arguments)
    except (OSError, HTTPException):
        return None
    if reply.status != 200:
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1"), reply.body
        return None
    assert reply.category in (None, "runtime"), reply.body
    return None if reply.category else reply.outputs


@contextmanager
def stalled(remote, handle, file):
    """Give the id of a worker that has saved a draft and not yet committed. Then hang up."""
    arguments = {"entity": handle, "file": str(file)}
    with remote.opened(
        *remote.request("tools/call", name="stall", arguments=arguments, _meta={"progressToken": 1})
    ) as r:
        assert r.readline() == b"event: message\n"
        yield int(file.read_text())


def draft_of(remote, article):
    handle = remote.ok("field_set_value", entity=ref(article), field="title", value="Drafted")["entity"]
    remote.ok("field_set_value", entity=handle, field="sources", value={"add": [source("Drafted")]})
    return handle


def assert_only_drafted(remote, article, handle):
    assert (Article.objects.get().title, article.sources.count(), Edit.objects.count()) == (article.title, 1, 0)
    # The save waits for any lock that the broken call has kept.
    assert eventually(lambda: answer(remote, "entity_save", entity=handle))["saved"]
    assert (Article.objects.get().title, article.sources.count(), Edit.objects.count()) == ("Drafted", 2, 1)


def test_a_worker_that_is_killed_in_a_save_leaves_the_draft_and_nothing_else(server, token, article, tmp_path):
    with serve_site(server=server, workers=2, threads=4) as site:
        remote = Remote(site, token)
        handle = draft_of(remote, article)
        with stalled(remote, handle, tmp_path / "worker") as process:
            kill_worker(site, process)
        assert_only_drafted(remote, article, handle)


class Traffic:
    """Clients that add whole articles, each with a rise in one shared price, and write in one shared draft."""

    def __init__(self, remote, article):
        self.remote, self.article, self.stopped = remote, article, threading.Event()
        Article.objects.update(notes=END, price=0)
        self.handle = remote.ok("entity_load", type="blog.article", id=article.pk)["entity"]
        self.sent, self.added, self.drafted = set(), set(), set()

    def client(self, number):
        for mark in (f"m{number}x{count}" for count in range(5000)):
            if self.stopped.wait(0.02):
                return
            self.sent.add(mark)
            values = {"title": mark, "slug": mark, "body": "B", "author": ref(self.article.author)}
            steps = [
                step(
                    "entity_new", type="blog.article", values=values | {"sources": {"add": [source("A"), source("B")]}}
                ),
                step("entity_save", entity={"$from": "0.entity"}),
                step("entity_save", entity=ref(self.article), values=raised(1)),
            ]
            if answer(self.remote, "run_steps", steps=steps):
                self.added.add(mark)
            if answer(self.remote, "field_edit_text", entity=self.handle, **appended("notes", mark)):
                self.drafted.add(mark)

    def suffer(self, fault, times):
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self.client, number) for number in range(CLIENTS)]
            try:
                for _ in range(times):
                    self.await_progress(clients)
                    fault()
                self.await_progress(clients)
            finally:
                self.stopped.set()
        for client in clients:
            client.result()

    def await_progress(self, clients):
        wanted = len(self.added) + 2 * CLIENTS
        eventually(lambda: len(self.added) >= wanted or any(client.done() for client in clients))

    def check(self):
        """A call that got no answer may have been committed, but only whole."""
        eventually(lambda: answer(self.remote, "entity_save", entity=self.handle))
        shared, others = Article.objects.get(pk=self.article.pk), Article.objects.exclude(pk=self.article.pk)
        words = shared.notes.removesuffix(END).split()
        print(f"{len(self.sent)} sent, {len(self.added)} acknowledged, {len(others)} stored")
        assert self.added & self.drafted < self.sent, "No fault met a call."
        assert self.added <= {article.slug for article in others} <= self.sent
        assert {article.sources.count() for article in others} == {2}
        assert shared.price == len(others) * Decimal("0.01")
        assert Edit.objects.filter(tool="run_steps").count() == 2 * len(others)
        assert self.drafted <= {*words} <= self.sent
        assert len(words) == len({*words})


def test_service_goes_on_while_workers_are_killed(server, token, article):
    with serve_site(server=server, workers=2, threads=4) as site:
        traffic = Traffic(remote := Remote(site, token), article)
        traffic.suffer(
            lambda: kill_worker(site, eventually(lambda: answer(remote, "census"))["result"]["process"]), size(3, 20)
        )
        traffic.check()


def holdings(remote):
    return remote.ok("census")["result"]


def assert_holds_no_more(remote, before):
    eventually(lambda: all(count <= before[name] for name, count in holdings(remote).items()), 30)
    assert holdings(remote)["process"] == before["process"]


def warmed(remote):
    """What a worker holds once it has started all of its own threads."""
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: remote.ok("entity_list", type="blog.article"), range(48)))
    return min((holdings(remote) for _ in range(10)), key=lambda held: held["threads"] + held["files"])


@pytest.mark.skipif(not CRASH, reason="Only a server that .ci/with has started may be crashed")
@pytest.mark.parametrize("workers", [1, 4])
def test_service_resumes_after_the_database_crashes(server, token, article, workers):
    def crash():
        subprocess.run([CRASH, "crash"], check=True)
        connections.close_all()

    # Django keeps connections only under WSGI, and kept ones are those that a crash leaves dead.
    age = {"CONN_MAX_AGE": 600 if server == "gunicorn" else 0}
    databases = {alias: connections[alias].settings_dict | age for alias in connections}
    with serve_site(server=server, workers=workers, threads=4, overrides={"DATABASES": databases}) as site:
        before = warmed(remote := Remote(site, token))
        traffic = Traffic(remote, article)
        traffic.suffer(crash, size(1, 8))
        traffic.check()
        eventually(lambda: all(answer(remote, "census") for _ in range(20)))
        if workers == 1:  # A client cannot choose which worker it counts.
            assert_holds_no_more(remote, before)


def test_a_client_that_hangs_up_cancels_its_save_and_keeps_its_draft(server, token, article, tmp_path):
    with serve_site(server=server, threads=4) as site:
        before = warmed(remote := Remote(site, token))
        handle = draft_of(remote, article)
        for _ in range(size(3, 100)):
            with stalled(remote, handle, tmp_path / "worker"):
                pass
        assert_holds_no_more(remote, before)
        assert_only_drafted(remote, article, handle)


def test_an_older_clients_call_outlives_its_connection(server, token, article, tmp_path):
    with serve_site(server=server, threads=4) as site:
        before = warmed(remote := Remote(site, token, OLDER))
        with stalled(remote, draft_of(remote, article), tmp_path / "worker"):
            pass
        remote.ok("census")
        (tmp_path / "worker").unlink()
        eventually(lambda: Article.objects.get().title == "Drafted")
        assert article.sources.count() == 2
        assert_holds_no_more(remote, before)


def test_clients_that_hang_up_at_any_point_leave_nothing_behind(server, token, article):
    with serve_site(server=server, threads=8) as site:
        latest, older = Remote(site, token, LATEST), Remote(site, token, OLDER).shake_hands()
        before = warmed(latest)
        counting = {"name": "count_to", "arguments": {"end": 5000}, "_meta": {"progressToken": 1}}
        streams = [
            older.request("tools/call", name="send_to_page"),
            older.request("tools/call", **counting),
            latest.request("tools/call", **counting),
            latest.request("subscriptions/listen", notifications={"resourceSubscriptions": ["blog://tags"]}),
        ]
        for _ in range(size(2, 40)):
            with ExitStack() as opened:
                for request in streams:
                    assert opened.enter_context(latest.opened(*request)).readline() == b"event: message\n"
            for request, share in itertools.product(streams, (0.5, 1)):
                send_and_leave(latest, *request, share)
        assert_holds_no_more(latest, before)
        assert not Note.objects.filter(count=0).exists()
        assert "Traceback" not in site.output()


def send_and_leave(remote, message, headers, share):
    """Send a share of the body, and hang up without reading."""
    body = json.dumps(message).encode()
    with closing(HTTPConnection(remote.address)) as http:
        http.request("POST", "/mcp", body[: int(len(body) * share)], headers | {"Content-Length": len(body)})
