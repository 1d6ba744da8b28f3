import json
import uuid

import numpy as np
import pandas as pd
import pytest

from dialstat._core.kinds import column_kinds

ROW = np.arange(200)
CALL = ROW // 5
TIMES = pd.Timestamp("2027-01-01") + pd.to_timedelta(ROW, unit="h")
MESSAGES = [[{"role": "user", "content": f"no {i}"}] for i in ROW]
COLUMNS = {
    "number": {
        "wait": np.sin(ROW),
        "paid": ROW % 2 == 0,
        "turn_id": ROW % 5,
        "response_time": ROW * 7,
        "spelled": np.sin(ROW).astype(str),
        "damaged": np.where(ROW == 9, "#DIV/0!", (ROW % 3).astype(str)),
        "owed": [f"({i}.50)" for i in ROW],
        "Time": 2 + np.sin(ROW**2),
        "pause": TIMES - TIMES[0],
        "empty": [None] * 200,
    },
    "category": {
        "act": np.array(["ask", "tell me more about it", None])[ROW % 3],
        "level": (ROW % 3).astype(str),
        "intent_id": ROW % 20,
        "customer": np.array(["new", "returning"])[CALL % 2],
        "zip": [f"0{i % 20}" for i in ROW],
        "blank": ["", "none"] * 100,
        "declared": pd.Categorical(ROW),
    },
    "text": {
        "said": [f"that is wrong, number {i % 30}" for i in ROW],
        "short": [f"no {i}" if i % 3 else "yes" for i in ROW],
        "chinese": [f"我想订一张去北京的票{i}" for i in ROW],
    },
    "id": {
        "Unnamed: 0": ROW,
        "messageId": ROW * 31,
        "user_id": CALL + 1000,
        "user": CALL,
        "accountId": CALL % 7 * 1.0,
        "student": CALL % 9,
        "session": CALL * 1.0,
        "n": ROW + 1.0,
        "email": [f"u{i}@example.org" for i in CALL],
        "name": [f"Ann Smith{i}" for i in CALL],
        "trace": [uuid.UUID(int=int(i)) for i in ROW],
    },
    "time": {
        "at": TIMES,
        "iso": TIMES.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "day": TIMES.strftime("%d/%m/%Y"),
        "dates": TIMES.date,
        "timestamp": ROW / 30,
        "time": ROW % 5 + CALL / 50,
        "date": 46_000 + ROW / 24,
        "created": 1_800_000_000_000 + ROW,
    },
    "nested": {"messages": MESSAGES, "json": list(map(json.dumps, MESSAGES))},
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_kinds(kind):
    found = column_kinds(pd.DataFrame(COLUMNS[kind]).assign(call=CALL), "call")
    assert found.to_dict() == dict.fromkeys(COLUMNS[kind], kind) | {"call": "id"}
