"""The signals of trouble. A new one is one more function here.

It is then a column of `signals`, a theme of the report and, if it says so, a feature of new models.
Saved models name the signals that they use, so a released one keeps its meaning.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dialstat._core.arrays import Flags, Floats
from dialstat.quality.trouble._exchanges import Exchanges, Turns


class Signal(NamedTuple):
    count: Callable[[Exchanges], Any]  # of each exchange
    theme: str  # what the report calls it
    party: str  # whose words show it
    feature: bool  # it reads only texts, and no later exchange
    caveat: str  # what the report adds, where it may well be no fault


SIGNALS: dict[str, Signal] = {}


def signal(
    theme: str, party: str, *, feature: bool = True, caveat: str = ""
) -> Callable[[Any], Any]:
    def register(count: Any) -> Any:
        SIGNALS[count.__name__] = Signal(count, theme, party, feature, caveat)
        return count

    return register


@signal("the bot does not reply", "user")
def unanswered(log: Exchanges) -> Flags:
    """A closing "thanks" needs no reply."""
    replied = log.in_reply(log.system.spoke | (log.count("handover") > 0))
    return log.user.spoke & ~replied & ~(_is_content(log.user) & (log.turns > 0))


@signal("a tool fails", "system", feature=False)
def tool_errors(log: Exchanges) -> Floats:
    return log.count("tool_errors")


@signal(
    "the bot declines or does not understand",
    "system",
    caveat="That includes requests which it was right to turn down.",
)
def refusals(log: Exchanges) -> Flags:
    return log.system.says["refusal"]


@signal("the bot repeats itself", "system")
def bot_repeats(log: Exchanges) -> Flags:
    """A stock answer to thanks is no loop."""
    return log.system.repeats & ~log.in_prompt(_is_content(log.user))


@signal("the bot apologises", "system")
def apologies(log: Exchanges) -> Flags:
    return log.system.says["apology"]


@signal("users repeat themselves", "user")
def user_repeats(log: Exchanges) -> Flags:
    """One question after another may get the answer "yes, that is right" again."""
    return log.user.repeats & ~(_is_content(log.user) | log.user.says["yes"])


@signal("the user complains", "user")
def complaints(log: Exchanges) -> Flags:
    """A user who opens with "it is not working" does not mean the bot."""
    return log.user.says["complaint"] & ((log.turns > 0) | (log.first == "system"))


@signal("a person takes over", "user", feature=False)
def handovers(log: Exchanges) -> Flags:
    """One for each run of exchanges with the staff."""
    staff = log.count("handover") > 0
    return staff & ~(np.roll(staff, 1) & (log.turns > 0))


@signal("the user gives up", "system", feature=False)
def gave_up(log: Exchanges) -> Flags:
    """The dialogue ends in trouble, with no thanks and no handover."""
    signs = (tool_errors, refusals, bot_repeats, user_repeats, complaints)
    trouble = np.any([sign(log) for sign in signs], axis=0)
    closed = _is_content(log.user) | (log.count("handover") > 0)
    return log.last & trouble & ~closed


def _is_content(user: Turns) -> Flags:
    return user.says["acknowledgement"] & ~(user.says["question"] | user.says["complaint"])
