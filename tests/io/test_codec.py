import enum
import json
import uuid

import numpy as np
import pandas as pd
import pytest

from dialstat.io.saved._codec import decode, encode

Act = enum.Enum("Act", {"ASK": "ask", "TELL": ("tell", 2)})
Word = enum.StrEnum("Word", ["YES"])


def through_json(value):
    return decode(json.loads(json.dumps(encode(value, []))), None)


@pytest.mark.parametrize("value", [Act.ASK, Act.TELL, Word.YES, uuid.UUID(int=7), 2**70], ids=repr)
def test_values_come_back_as_they_were(value):
    found = through_json(value)
    assert (found, type(found)) == (value, type(value))


def test_a_member_whose_class_is_absent_comes_back_as_its_value():
    assert through_json(enum.Enum("Local", {"ASK": "ask"}).ASK) == "ask"


def test_numpys_times_and_pandas_gaps():
    assert through_json([np.datetime64(1, "ns"), pd.NA, pd.NaT]) == [pd.Timestamp(1), None, None]
