"""What a column's name suggests. A name only nominates a column: its values then decide."""

import re
from collections.abc import Hashable
from functools import lru_cache

_KEY = "(id|uuid|guid|key|hash|ref|no|nr|num|number|code|name|email)"
_PERSON = (
    "(user|usr|customer|cust|client|caller|account|student|pupil|learner|visitor|member|patient"
    "|participant|subject|person|player|guest|subscriber|contact|sender|author|respondent|shopper"
    "|buyer|employee|candidate|lead|worker)"
)
_DIALOGUE = "(dialog(ue)?|conv(ersation)?|chat|call|session|thread|episode|sequence|series)"
_TASK = "(task|scenario|problem|question|test ?case|example|instance)"
_THING = (
    "(intent|topic|category|type|class|label|item|product|sku|campaign|ad|page|model|bot|agent"
    "|assistant|variant|arm|group|version|prompt|template|experiment|policy|action|state|skill"
    "|level|plan|tier|segment|channel|queue|domain|country|region|language|locale|rater|annotator"
    f"|day|week|month|{_TASK})"
)
_ROW = "(turn|exchange|utterance|message|msg)"
_COUNT = "(id|idx|index|no|nr|num|number|order|seq)"

# Each matches a name's `words`.
USER = re.compile("user( ?id)?")
PERSON = re.compile(f"{_PERSON}|e ?mail( address)?|phone( number)?|msisdn|login")
PERSON_ID = re.compile(f"(.* )?{_PERSON} ?{_KEY}|id {_PERSON}|uid|(distinct|anonymous) id")
TASK = re.compile(f"{_TASK}( ?{_KEY})?|(prompt|item|case) ?id")
DIALOGUE = re.compile(f"{_DIALOGUE}( ?{_KEY})?")
THING = re.compile(f"(.* )?{_THING}( ?{_KEY})?")
ID = re.compile("(.* )?(id|uuid|guid)")
TURN = re.compile(f"turn|exchange|{_ROW} ?(?!id$){_COUNT}|turn ?id")
STEP = re.compile(f"(step|time ?step|round|trial|seq|t|order|{_ROW})( ?{_COUNT})?")
STAMP = re.compile(
    "((event|message|msg|log|turn|unix) ?)?(time ?stamp|date ?time|ts)( (utc|s|ms|us|ns))?"
    "|(created|sent|logged|received)( ?(at|on|time))?|(event|message|create) ?time"
)
TIME = re.compile("time|date|at|when|clock|elapsed")
CALENDAR = re.compile(
    f"((experiment|test|calendar|event) )?(year|month|week|day|date|dt|ds|period)( ?{_COUNT})?"
)
PERIOD = re.compile(f"(.* )?(year|quarter|month|week|day|date|dt|ds|hour|minute|time|{_ROW})")

PERSON_VALUE = re.compile(rf"(?i)({_PERSON}|u)[-_ #]?\d+|\S+@\S+\.\w+")


@lru_cache(maxsize=4096)
def words(name: Hashable) -> str:
    """A name's last part in lower-case words: "metadata.accountId" is "account id"."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", re.sub(r".*\.(?=[^\W\d]{3})", "", str(name)))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_named(name: Hashable, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(words(name)) for pattern in patterns)
