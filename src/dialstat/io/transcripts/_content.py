"""What a message holds: text, calls of tools, and their results. Thoughts and media are left out.

OpenAI, Anthropic and OpenTelemetry give a part its kind in `type`. Gemini and Bedrock give it as
the part's key, as in ``{"toolUse": {...}}``.
"""

import re
from functools import lru_cache
from typing import Any

from dialstat.io.transcripts._fields import Record
from dialstat.io.transcripts._names import TEXT, bare
from dialstat.io.transcripts._records import parsed

PLUMBING = {"tool_calls", "toolCalls", "function_call", "tool_call_id", "refusal", "audio"}

# The first that matches a part's `bare` type or key is its kind.
_KINDS = {
    "text": "(in|out)?(put)?text",
    "thought": ".*(reasoning|thinking|thoughts?)(content|text|recap)?",
    "result": ".*(tool|function|call|execution)(result|response|output|return)",
    "call": ".*(call|tooluse|toolinvocation)|executablecode",
    "other": ".*(image|audio|video|file|document|blob|uri|url|inlinedata|cachepoint|stepstart).*",
}
_TEXT_KEYS = (*TEXT, "refusal", "transcript")
_RESULT_KEYS = {*TEXT, "response", "output", "result", "json", "data"}
_FAILURE = re.compile(
    r"\s*(\[?(error|exception|traceback|failed)\b|[\w.]+(error|exception)\s*[:(]|<\w*error>"
    r"""|\{\s*["']error["']\s*:\s*+(?!null|none|false|""|''|0\b|\[\]|\{\}))""",
    re.IGNORECASE,
)
_FLAGS = {"is_error", "isError", "error", "success", "status", "outcome"}
_FAILED = ("error", "failed", "failure", "OUTCOME_FAILED")
_HANDOVER = re.compile(
    "(?=.*(transfer|handover|handoff|escalat|connect|talk|route))"
    "(?=.*(human|live(agent|chat)|staff|operator|representative)).*|(action)?(escalate|handover)"
)


class Content:
    """Gathers one message's parts."""

    __slots__ = ("calls", "n_errors", "n_results", "texts", "unread")

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.calls: list[str] = []  # the tools' names
        self.n_results = self.n_errors = 0
        self.unread: Any = None  # a part of no known kind

    def add(self, part: Any) -> None:
        if type(part) is list:
            for inner in part:
                self.add(inner)
        elif type(part) is dict:
            self._add_object(part)
        elif part is not None and part != "":
            self.texts.append(str(part))

    def add_plumbing(self, message: Record) -> None:
        """What OpenAI keeps beside a message's content."""
        for key in ("tool_calls", "toolCalls", "function_call"):
            if calls := message.get(key):
                self.add_calls(calls)
        if refusal := message.get("refusal"):
            self.add(refusal)
        if type(audio := message.get("audio")) is dict:
            self.add(audio.get("transcript"))

    def add_calls(self, calls: Any) -> None:
        calls = calls if type(calls) is list else parsed(calls)
        self.calls += map(_tool_name, calls if type(calls) is list else [calls])

    def add_step(self, speaker: str, text: Any, message: Record | None = None) -> None:
        """A message of a tool's own: a call, as ShareGPT's function_call is, or else results."""
        if bare(speaker).endswith(("call", "use")):
            self.add_calls(text)
        elif type(text) is list and any(map(_is_result, text)):
            self.add(list(filter(_is_result, text)))
        else:
            self.n_results += 1
            self.n_errors += failed(text) or bool(message and _is_flagged(message))

    def add_result(self, result: Any) -> None:
        self.n_results += 1
        self.n_errors += failed(result)

    def _add_object(self, part: Record) -> None:
        kind, inner = kind_of_part(str(part.get("type") or part.get("content_type"))), part
        if not kind:
            keyed = ((kind_of_part(k), x) for k, x in part.items() if x or x == "")
            found = dict(keyed)
            kind = next((x for x in ("thought", "result", "call") if x in found), "")
            inner = found.get(kind, part)
            if not kind and "other" in found and not any(map(part.get, _TEXT_KEYS)):
                kind = "other"
        if kind == "call":
            self.add_calls(inner)
        elif kind == "result":
            self.add_result(inner)
        elif kind == "other":
            self.add(part.get("transcript"))
        elif kind != "thought":
            for key in _TEXT_KEYS:
                if (text := part.get(key)) is not None:
                    self.add(text)
                    break
            else:
                self.unread = part
            if not PLUMBING.isdisjoint(part) and key != "refusal":  # a message within a message
                self.add_plumbing(part)


def only_texts(contents: list[Any]) -> list[Any]:
    """With its text in place of each list of one plain part, which is by far the commonest."""
    return [
        (x[0].get("text") or x)
        if type(x) is list and len(x) == 1 and type(x[0]) is dict and x[0].get("type") == "text"
        else x
        for x in contents
    ]


@lru_cache(1024)
def kind_of_part(name: str) -> str:
    return next((kind for kind, form in _KINDS.items() if re.fullmatch(form, bare(name))), "")


def failed(result: Any) -> bool:
    """Whether a tool's result is flagged as an error, or starts as one."""
    if type(result) is str:
        return _FAILURE.match(result) is not None
    if type(result) is list:
        return bool(result) and failed(result[0])
    if type(result) is not dict:
        return False
    inner = map(result.get, _RESULT_KEYS.intersection(result))
    return _is_flagged(result) or any(map(failed, inner))


def _is_flagged(result: Record) -> bool:
    if _FLAGS.isdisjoint(result):
        return False
    get = result.get
    flagged = get("is_error") or get("isError") or get("error") or get("success") is False
    return bool(flagged) or get("status") in _FAILED or get("outcome") in _FAILED


@lru_cache(1024)
def hands_over(action: str) -> bool:
    """Whether a tool or action passes the chat to a person, as transfer_to_human_agents does."""
    return _HANDOVER.fullmatch(bare(action)) is not None


def _is_result(part: Any) -> bool:
    names = (part.get("type"), *part) if type(part) is dict else ()
    return any(kind_of_part(str(name)) == "result" for name in names)


def _tool_name(call: Any) -> str:
    if type(call) is not dict:
        return ""
    inner = call.get("function") or call.get("custom") or parsed(call.get("value"))
    call = inner if type(inner) is dict else call
    return str(call.get("name") or call.get("toolName") or "")
