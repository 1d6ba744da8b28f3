"""What transcripts call their fields and their speakers."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from dialstat._core.columns import suggestion
from dialstat._core.errors import Option, OptionError

# In order of preference.
_WHOLES = ["dialogue", "dialog", "conversation", "conv", "session", "chat", "thread", "call"]
DIALOGUE = [whole + ending for whole in _WHOLES for ending in ("", "_id")]
DIALOGUE += ["ticket_id", "sender_id"]
SPEAKER = ["role", "speaker_role", "author_role", "sender_type", "speaker", "from", "sender"]
SPEAKER += ["author", "participant", "party", "actor", "who"]
TEXT = ["text", "content", "utterance", "message", "value", "body", "parts"]
MESSAGES = ["messages", "conversations", "conversation", "turns", "utterances", "dialogue"]
MESSAGES += ["dialog", "chat", "transcript"]
ORDER = ["timestamp", "created_at", "sent_at", "turn", "turn_index", "turn_number"]
RATING = re.compile("(?i)rat(ing|er)|score|thumb|feedback|vote|label|satisf|csat|quality")

_ROLES = {
    "user": "user usr u human customer client caller visitor student guest",
    "system": "assistant bot chatbot gpt chatgpt bing bard ai model agent operator sys s tutor",
    "tool": "tool function observation ipython",
    "instructions": "developer",
    "either": "system",
}
ROLES = {word: role for role, words in _ROLES.items() for word in words.split()}


def named(likely: Iterable[str], names: Iterable[str]) -> list[str]:
    """The `names` that are among the `likely`, in its order: "Chat ID" and "chatId" are chat_id."""
    spelled = {_bare(name): name for name in reversed(list(names))}
    return [spelled[key] for key in map(_bare, likely) if key in spelled]


@lru_cache(1024)
def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


@dataclass(frozen=True)
class Keys:
    """The fields that the user named. The others are looked for under their usual names."""

    dialogue: str | None = None
    speaker: str | None = None
    utterance: str | None = None
    _found: dict[tuple[str, ...], tuple[str, str]] = field(default_factory=dict, repr=False)

    def dialogue_in(self, names: Collection[str]) -> str | None:
        return _first(self.dialogue, DIALOGUE, names)

    def of_message(self, names: tuple[str, ...]) -> tuple[str, str]:
        """The names of the speaker and the text; "" for one that is not there."""
        if names not in self._found:
            speaker = _first(self.speaker, SPEAKER, names)
            self._found[names] = speaker or "", _first(self.utterance, TEXT, names) or ""
        return self._found[names]

    @property
    def likely(self) -> list[str]:
        """The names by which a table's header is known."""
        given = filter(None, (self.dialogue, self.speaker, self.utterance))
        return [*given, *DIALOGUE, *SPEAKER, *TEXT]

    def are_in(self, names: Iterable[str]) -> bool:
        return all(self.of_message(tuple(names)))

    def lacks(self, option: str, names: Iterable[str]) -> OptionError:
        if (given := getattr(self, option)) is not None:
            hint = f": no column named {given!r}; {suggestion(given, names)}"
            return OptionError(Option(option), hint)
        problem = f"none of the columns {list(names)!r:.300} is known to hold the {option}: give "
        return OptionError(problem, Option(option))


def _first(given: str | None, likely: list[str], names: Collection[str]) -> str | None:
    return next(iter(named(likely if given is None else [given], names)), None)
