"""The tools that the conformance suite's scenarios of the tasks extension ask for."""

import time

from pydantic import BaseModel

from handrail import ANY_USER, Context, Result, ToolError, tool
from handrail.mcp import Anonymous, Server

TOOLS = []


def fixture(*, background):
    define = tool(permission=ANY_USER, operation="read", description="A conformance fixture.", background=background)
    return lambda function: TOOLS.append(define(function))


class Name(BaseModel):
    name: str


@fixture(background=False)
def greet(name: str) -> Result[None]:
    return Result(None, f"Hello, {name}!")


@fixture(background=True)
def slow_compute(ctx: Context, seconds: int, label: str = "") -> str:
    for tenth in range(seconds * 10):
        ctx.client.progress(tenth, seconds * 10)
        time.sleep(0.1)
    return label


@fixture(background="required")
def failing_job() -> None:
    raise ToolError("This always fails.")


@fixture(background=True)
def protocol_error_job() -> None:
    raise SystemExit


@fixture(background=True)
def confirm_delete(ctx: Context, filename: str) -> bool:
    return bool(ctx.client.elicit(f"Delete {filename}?"))


@fixture(background=True)
def multi_input(ctx: Context) -> bool:
    return all(ctx.client.together(lambda: ctx.client.elicit("Who?", Name), lambda: ctx.client.elicit("Go on?")))


@fixture(background="when_long")
def test_tool_with_task(ctx: Context) -> Result[None]:
    name = ctx.client.elicit("What is your name?", Name, key="user_name").data.name
    ctx.become_job()
    return Result(None, f"Hello, {name}!")


urlpatterns = Server("conformance-tasks", tools=TOOLS, auth=Anonymous()).urls
