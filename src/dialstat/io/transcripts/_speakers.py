"""Who each speaker is: the user, the system, a tool, its instructions, or one of the staff."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pandas as pd

from dialstat._core.arrays import Flags, Indices
from dialstat._core.columns import folded
from dialstat._core.errors import Option, OptionError


class Role(IntEnum):
    UNKNOWN, USER, SYSTEM, TOOL, INSTRUCTIONS, STAFF = range(6)


_PARTIES = [Role.USER, Role.SYSTEM]
# The last three kinds mean one thing or another, by who else speaks.
_KINDS = {
    "user": "user usr u customer client caller visitor student guest prompter seeker",
    "bot": "assistant bot chatbot gpt chatgpt bing bard ai model virtual sys s tutor",
    "tool": "tool function observation ipython action",
    "instructions": "developer",
    "staff": "staff live",
    "human": "human",
    "agent": "agent operator support supporter service advisor representative",
    "system": "system",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_ROLE_OF = {"": Role.UNKNOWN, "bot": Role.SYSTEM, "human": Role.USER, "agent": Role.SYSTEM}
_SIDES = {"user": "user", "human": "user", "bot": "system", "agent": "system", "system": "system"}


@lru_cache(4096)
def kind_of(speaker: str) -> str:
    """By a name's first or last word, as in user_17 and SupportBot. "" if it is unusual."""
    words = re.findall(r"[^\W\d_]+", folded(re.sub("(?<=[a-z])(?=[A-Z])", " ", speaker)))
    if not words or len(words) > 3:
        return ""
    kinds = [_KIND_OF.get(x, "") if len(x) > 1 or x == folded(speaker) else "" for x in words]
    first, last = kinds[0], kinds[-1]
    if last == "agent" and len(words) > 1:  # human_agent, virtual agent, customer service
        return {"human": "staff", "staff": "staff", "bot": "bot"}.get(first, "agent")
    if last == "bot" and first in ("", "agent", "staff"):
        return "bot"
    return first or last * (last in ("user", "human"))


def side_of(speaker: object, given: dict[str, str]) -> str | None:
    """The party that a name suggests by itself: "user" or "system"."""
    if not isinstance(speaker, str | int) or len(name := str(speaker)) > 40:
        return None
    role = given.get(folded(name)) if given else None
    return _SIDES.get(role or kind_of(name))


def find_roles(
    speakers: pd.Series,
    dialogues: Indices,
    given: dict[str, str],
    *,
    prompted: bool,
    place: Callable[[int], str],
) -> Indices:
    """Each utterance's `Role`. With `prompted`, the layout has system prompts."""
    codes, names = pd.factorize(speakers)
    names = names.tolist()
    if given and (absent := given.keys() - set(map(folded, names))):
        raise ValueError(f"no speaker is named {min(absent)!r}; they are {names[:12]}")
    stated = {name: "bot" if role == "system" else role for name, role in given.items()}
    kinds = np.array([stated.get(folded(name)) or kind_of(name) for name in names], "U12")
    if len(parties := set(stated.values()) - {"staff"}) == 1:
        kinds[kinds == ""] = "bot" if "user" in parties else "user"

    def meet(one: str, other: str) -> bool:
        """Whether both speak in any dialogue."""
        if one not in kinds or other not in kinds:
            return False
        return bool(np.isin(*(dialogues[(kinds == x)[codes]] for x in (one, other))).any())

    if meet("agent", "bot"):
        kinds[kinds == "agent"] = "staff"
    if meet("human", "user"):
        kinds[kinds == "human"] = "staff"
    if "system" in kinds:
        by_user, by_system = np.isin(kinds, ["user", "human"])[codes], (kinds == "system")[codes]
        replies = by_system[1:] & by_user[:-1] & (np.diff(dialogues) == 0)
        instructs = np.isin(kinds, ["bot", "agent"]).any() or (prompted and not replies.any())
        kinds[kinds == "system"] = "instructions" if instructs else "bot"
    if not np.isin(kinds, ["bot", "agent", ""]).any() and "staff" not in stated.values():
        kinds[kinds == "staff"] = "bot"  # with no bot to take over from, they are what is rated
    roles = np.array([_ROLE_OF[x] if x in _ROLE_OF else Role[x.upper()] for x in kinds], np.intp)

    def several(chosen: Flags) -> bool:
        """Whether two of these speakers share a dialogue."""
        rows = chosen[codes]
        return bool(pd.Series(codes[rows]).groupby(dialogues[rows]).nunique().max() > 1)

    lacking, unknown = {Role.USER, Role.SYSTEM} - set(roles), roles == Role.UNKNOWN
    if unknown.any() and len(lacking) == 1 and not several(unknown):
        roles[unknown] = lacking.pop()  # people's own names, beside a party that is known
        unknown[:] = False
    elif not unknown.any() and lacking and several(spoken := np.isin(roles, _PARTIES)):
        unknown = spoken  # agent_1 and agent_2 talk to each other
    if unknown.any():
        at = int(unknown[codes].argmax())
        user, system, staff = (Option(x, [names[codes[at]]]) for x in ("user", "system", "staff"))
        who = f"{place(at)}: is {names[codes[at]]!r} the user or the system? Give "
        raise OptionError(who, user, " or ", system, ", or for a person who takes over ", staff)
    return roles[codes]
