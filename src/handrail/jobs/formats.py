"""The encrypted JSON in which a job keeps its call, its questions and its outcome."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import asdict
from typing import Any, get_args

from cryptography.fernet import InvalidToken
from pydantic_core import to_jsonable_python

from handrail.exceptions import AccessError, InputError, Problem, ToolError
from handrail.handles.store import cipher, dumps
from handrail.tools import Answer, Block, Failure, Message, Outcome, Result
from handrail.tools.client import Question

FORMAT = 1
_BLOCKS = {kind.__name__: kind for kind in get_args(Block)}


def seal(value: Any) -> bytes:
    return cipher().encrypt(zlib.compress(dumps([FORMAT, to_jsonable_python(value, fallback=str)])))


def unseal(data: bytes | memoryview | None) -> Any:
    if not data:
        return None
    try:
        version, value = json.loads(zlib.decompress(cipher().decrypt(bytes(data))).decode(errors="surrogatepass"))
    except InvalidToken:
        raise ToolError("The site's secret key has changed, so this job's data cannot be read.") from None
    if version != FORMAT:
        raise ToolError("Another version of Handrail stored this job, so its data cannot be read.")
    return value


def dump_outcome(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, Result):
        content = [_dump_block(block) for block in outcome.content]
        words = {"message": str(outcome.message), "hints": list(outcome.hints)}
        return {"outputs": outcome.outputs, "meta": outcome.meta, "content": content, **words}
    error = outcome.error
    return {
        "category": outcome.category,
        "message": error.heading if isinstance(error, InputError) else error.message,
        "problems": [[problem.path, problem.message, problem.data] for problem in outcome.errors],
        "meta": outcome.meta,
        "schema": outcome.input_schema,
        "hooks_ran": outcome.hooks_ran,
    }


def load_outcome(data: dict[str, Any]) -> Outcome:
    message, meta = data["message"], data["meta"]
    if "outputs" in data:
        return Result(data["outputs"], message, meta, [*map(_load_block, data["content"])], hints=data["hints"])
    problems = [Problem(tuple(path), text, facts) for path, text, facts in data["problems"]]
    errors = {
        "input": InputError(message, problems=problems, meta=meta),
        "access": AccessError(message),
        "runtime": ToolError(message, meta=meta),
    }
    return Failure(errors[data["category"]], data["schema"], data["hooks_ran"])


def dump_question(question: Question) -> list[Any]:
    details = dict(question.details)
    if question.ability == "sample":
        details["messages"] = [[_dump_block(each.content), each.role] for each in details["messages"]]
    return [question.ability, to_jsonable_python(details, fallback=str)]


def load_question(data: list[Any]) -> Question:
    ability, details = data
    if ability == "sample":
        details = details | {"messages": [Message(_load_block(block), role) for block, role in details["messages"]]}
    return Question(ability, details)


def load_answer(question: Question, data: Any) -> Any:
    return Answer(**data) if question.ability in ("form", "url") else data


def _dump_block(block: Any) -> Any:
    if not isinstance(block, Block):
        return str(block)
    fields = asdict(block)
    if isinstance(fields.get("data"), bytes):
        fields["data"] = [b64encode(fields["data"]).decode()]
    return [type(block).__name__, fields]


def _load_block(data: Any) -> Any:
    if isinstance(data, str):
        return data
    kind, fields = data
    if isinstance(fields.get("data"), list):
        fields = fields | {"data": b64decode(fields["data"][0])}
    return _BLOCKS[kind](**fields)
