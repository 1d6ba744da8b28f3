"""The options that say where things are, and the usual names that are tried without them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from dialstat._core.columns import folded, suggestion
from dialstat._core.errors import Option, OptionError

# In order of preference.
_WHOLES = ["dialogue", "dialog", "conversation", "conv", "convo", "session", "chat", "thread"]
DIALOGUE = [whole + ending for whole in [*_WHOLES, "call"] for ending in ("", "_id")]
DIALOGUE += ["ticket_id", "sender_id"]
SPEAKER = ["role", "speaker_role", "author_role", "sender_type", "speaker", "from", "sender"]
SPEAKER += ["author", "participant", "party", "actor", "who"]
TEXT = ["text", "content", "utterance", "message", "value", "body", "parts"]
MESSAGES = ["messages", "conversations", "conversation", "turns", "utterances", "dialogue"]
MESSAGES += ["dialog", "chat", "transcript"]
RATING = re.compile("(?i)rat(ing|er)|score|thumb|feedback|vote|label|satisf|csat|quality")


@dataclass(frozen=True)
class Options:
    """As for `read_transcripts`."""

    first: str
    messages: str | None
    dialogue: str | None
    speaker: str | None
    utterance: str | None
    order: str | Literal[False] | None
    roles: dict[str, str]  # of the speakers that the user named, by their `folded` names
    date_format: str | None

    def field(self, option: str, names: Collection[str]) -> str | None:
        """The one that the option names, or else the first that has a usual name."""
        given = getattr(self, option)
        usual = {"dialogue": DIALOGUE, "speaker": SPEAKER, "utterance": TEXT}.get(option, [])
        return next(iter(named([given] if given else usual, names)), None)

    def names_a_message(self, names: Collection[str]) -> bool:
        return bool(self.field("speaker", names) and self.field("utterance", names))

    def lacks(self, option: str, names: Iterable[str]) -> OptionError:
        if given := getattr(self, option):
            hint = f": no column named {given!r}; {suggestion(given, names)}"
            return OptionError(Option(option), hint)
        problem = f"none of the columns {list(names)!r:.300} is known to hold the {option}: give "
        return OptionError(problem, Option(option))


def given_roles(**speakers: Iterable[str]) -> dict[str, str]:
    """Each speaker's role, from a name or a list of them for each role."""
    roles: dict[str, str] = {}
    for role, names in speakers.items():
        for name in names if isinstance(names, Iterable) and type(names) is not str else [names]:
            if (other := roles.setdefault(folded(name), role)) != role:
                raise OptionError(Option(other), " and ", Option(role), f" both name {name!r}")
    return roles


def named(likely: Iterable[str], names: Iterable[str]) -> list[str]:
    """The `names` that are among the `likely`, in its order: "Chat ID" and "chatId" are chat_id."""
    spelled = {bare(name): name for name in reversed(list(names))}
    return [spelled[key] for key in map(bare, likely) if key in spelled]


@lru_cache(1024)
def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold() or name
