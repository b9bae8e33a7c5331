"""Seeds a throwaway newsroom, serves it, and has the official MCP client edit, undo, total and import."""

import asyncio
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

MANAGE = [sys.executable, str(Path(__file__).with_name("manage.py"))]
TITLE = "The ferry is back in May"
PRICES = "Slug;Price\nharbour-ferry-returns;1,20\na-night-on-the-moor;3,00\n"


async def show(url, database):
    def print_row():
        with closing(sqlite3.connect(database)) as connection:
            row = connection.execute("SELECT title, hero_id, status, price FROM blog_article WHERE id = 1").fetchone()
        say("row", "title={!r}, hero_id={}, status={!r}, price={:.2f}".format(*row))

    async with connect(url, "editor") as client:
        heading("The editor's agent connects")
        say("tools", ", ".join(tool.name for tool in (await client.list_tools()).tools))

        heading("It loads an article, and gets a handle")
        article = (await call(client, "entity_load", type="blog.article", id="1"))["entity"]

        heading("Changes wait in the handle's draft, whether a ready-made tool makes them or one of the site's own")
        await call(client, "field_set_value", entity=article, field="title", value=TITLE)
        await call(client, "set_hero", article=article, image="blog.image:1", alt="The harbour at dawn")
        print_row()

        heading("The admin's form refuses a bad value, and the draft stays")
        await call(client, "field_set_value", entity=article, field="price", value="-3", refused=True)

        heading("Saving writes the row")
        await call(client, "entity_save", entity=article)
        print_row()

    async with connect(url, "contributor") as client:
        heading("A contributor may not publish in the admin, so neither may their agent")
        await call(client, "entity_save", entity="blog.article:1", values={"status": "published"}, refused=True)
        print_row()

        heading("The newsroom holds a contributor's new price for approval")
        proposed = await call(client, "entity_save", entity="blog.article:1", values={"price": "4.00"})
        print_row()

    heading("The editor logs in to the admin, reads the diff and approves")
    approve(proposed["approval_url"], "editor")
    print_row()

    async with connect(url, "editor") as client:
        heading("The history says who did what")
        [latest] = (await call(client, "entity_history", entity="blog.article:1", limit=1))["changes"]
        say("change", "by {user} through {tool}, approved by {approved_by}: {fields}".format(**latest))

        heading("An undo takes it back, as a new change")
        await call(client, "entity_undo", change=latest["change"])
        print_row()

        heading("Asked what the articles are worth, it has the database add them up")
        await print_totals(client)

        heading(
            "It imports a price list as a spreadsheet saves one. Each row passes the admin's form, or none is saved"
        )
        await call(client, "entity_import", type="blog.article", text=PRICES, key=["slug"])
        await print_totals(client)

    print("\n`make serve` keeps the newsroom running, for a client of your own.")


async def print_totals(client):
    totals = {"articles": "count", "worth": {"sum": "price"}}
    answer = await call(client, "entity_aggregate", type="blog.article", group_by=["status"], totals=totals)
    for group in answer["groups"]:
        say("total", "{status[label]}: {articles} worth {worth}".format(**group))


def approve(url, username):
    """Do as a person does in a browser. No token would get past this login."""
    with httpx2.Client(follow_redirects=True, timeout=60, trust_env=False) as browser:

        def submit(page, **fields):
            token = find(page, 'name="csrfmiddlewaretoken" value="(.*?)"')
            return browser.post(page.url, data={"csrfmiddlewaretoken": token, **fields}).raise_for_status()

        proposal = submit(browser.get(url), username=username, password=username)
        field, old, new = find(proposal, r"<dt>([^<]*)</dt>\s*<dd[^>]*><del>(.*?)</del><ins>(.*?)</ins>")
        say("page", f"{field}: {old} -> {new}")
        say("page", find(submit(proposal, decision="approve"), '<li class="success">(.*?)</li>'))


def find(page, pattern):
    if not (found := re.findall(pattern, page.text)):
        raise RuntimeError(f"{page.url} should have shown {pattern}.")
    return found[0]


@asynccontextmanager
async def connect(url, username):
    token = manage("handrail", "token", username).strip()
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


async def call(client, tool, *, refused=False, **arguments):
    say("call", f"{tool} {json.dumps(arguments)}")
    result = await client.call_tool(tool, arguments)
    # The last block is for programs: the outputs again, or a failure's details.
    for block in result.content[:-1]:
        say("refused" if result.is_error else "reply", block.text)
    if bool(result.is_error) != refused:
        raise RuntimeError(f"{tool} should have {'been refused' if refused else 'succeeded'}.")
    return result.structured_content


def heading(text):
    print(f"\n{text}")


def say(label, text):
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 104, break_on_hyphens=False)]
    print(f"  {label:<8}" + f"\n{'':10}".join(lines))


def manage(*arguments):
    done = subprocess.run([*MANAGE, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


@contextmanager
def serving(log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    with log.open("w") as output:
        command = [*MANAGE, "runserver", "--noreload", "{}:{}".format(*address)]
        server = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        while not listening(address):
            if server.poll() is not None:
                raise RuntimeError("The server stopped.")
            time.sleep(0.05)
        yield "http://{}:{}/mcp".format(*address)
    except Exception:
        print(log.read_text(), file=sys.stderr)
        raise
    finally:
        server.terminate()
        server.wait()


def listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def main():
    with tempfile.TemporaryDirectory(prefix="newsroom-") as folder:
        os.environ.update(NEWSROOM_DATA=folder, DJANGO_SETTINGS_MODULE="newsroom.settings")
        manage("migrate")
        print(manage("seed"), end="")
        with serving(Path(folder, "server.log")) as url:
            print(f"It is served at {url}.")
            asyncio.run(show(url, Path(folder, "db.sqlite3")))


if __name__ == "__main__":
    main()
