import gzip
import io
import json

import pandas as pd
import pytest
from transcript_layouts import LAYOUTS, dialogues, write_lines

from dialstat.io import ExchangeTable, read_transcripts

SAID = """\
dialogue,bot,speaker,text,rating
a,old,system,Hello,
a,old,user,NA,
a,old,system,"One
moment",
a,old,system,Done,4
a,old,user,Bye,
b,new,user,007,
b,new,system,,1
b,new,system,Café?,2
"""
PAIRED = {
    "dialogue": ["a", "a", "a", "b", "b"],
    "user": ["", "NA", "Bye", "007", ""],
    "system": ["Hello", "One\nmoment\nDone", "", "", "Café?"],
    "bot": ["old", "old", "old", "new", "new"],
    "rating": [0, 4, 0, 1, 2],
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="chats.jsonl", **options):
        if isinstance(content, str):
            (tmp_path / name).write_text(content, encoding="utf-8")
        else:
            write_lines(tmp_path / name, content)
        return read_transcripts(tmp_path / name, **options)

    return read


def as_table(text):
    return pd.read_csv(text, keep_default_na=False, na_values=[""], dtype={"text": str})


def columns(frame, *names):
    return frame[list(names)].fillna(0).to_dict("list")


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def test_a_table_is_paired_and_no_rating_is_lost(read):
    assert columns(read(SAID, "said.csv"), *PAIRED) == PAIRED


def test_the_system_may_open_each_exchange(read):
    found = read(SAID, "said.csv", first="system")
    assert found["system"].tolist() == ["Hello", "One\nmoment\nDone", "", "", "Café?"]
    assert found["user"].tolist() == ["NA", "Bye", "007", "", ""]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_exchanges(layout, tmp_path):
    path = layout(tmp_path, dialogues(as_table(io.StringIO(SAID)), ["bot"]))
    assert columns(read_transcripts(path), *PAIRED) == PAIRED


@pytest.mark.parametrize("layout", LAYOUTS)
def test_dbdc3_in_each_layout(layout, data, tmp_path):
    table = as_table(data / "dbdc3/english.csv")
    expected = read_transcripts(data / "dbdc3/english.csv")
    assert expected["fine"].dropna().tolist() == table["fine"].dropna().tolist()
    found = read_transcripts(layout(tmp_path, dialogues(table, ["bot", "split"])))
    pd.testing.assert_frame_equal(found[expected.columns], expected)


def test_tool_calls_and_content_parts(read):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        say("developer", "Be brief."),
        say("user", [{"type": "text", "text": "Here"}, picture, {"type": "text", "text": "Rain?"}]),
        say("assistant", None, tool_calls=[call], weight=0),
        say("tool", '{"rain": true}', tool_call_id="1"),
        say("assistant", "Yes.", weight=1, feedback={"score": 5}),
        say("user", "Stop it"),
        say("assistant", [{"type": "tool_use", "name": "stop", "input": {}}]),
        say("user", [{"type": "tool_result", "content": "denied"}]),
        say("assistant", None, refusal="I cannot."),
    ]
    found = read([{"messages": messages, "tools": [call], "user": "u1"}])
    assert columns(found, *found) == {
        "dialogue": [0, 0],
        "user": ["Here\nRain?", "Stop it"],
        "system": ["Yes.", "I cannot."],
        "weight": [1, 0],
        "tool_calls": ["weather", "stop"],
        "n_tool_calls": [1, 1],
        "feedback.score": [5, 0],
        "dialogue_user": ["u1", "u1"],
        "instructions": ["Be brief.", "Be brief."],
    }


def test_sharegpt_tools(read):
    said = [("human", "Time?"), ("function_call", '{"name": "clock"}'), ("observation", "9")]
    messages = [{"from": who, "value": what} for who, what in [*said, ("gpt", "Nine")]]
    found = read([{"conversations": messages, "system": "Be brief.", "tools": "[]"}])
    assert found.iloc[0].tolist() == [0, "Time?", "Nine", "clock", 1, "Be brief."]


def test_fields_of_one_name_are_all_kept(read):
    messages = [say("user", "Hi", act="greet"), say("assistant", "What?", act="ask", rating=2)]
    found = read([{"messages": messages, "rating": 5}]).iloc[0]
    assert found[["act", "user_act", "rating", "dialogue_rating"]].tolist() == [
        "ask",
        "greet",
        2,
        5,
    ]


def test_rasa_events_of_a_broker_by_session(read):
    intent = {"intent": {"name": "greet", "confidence": 0.5}}
    events = [
        ("a", {"event": "session_started"}),
        ("a", {"event": "user", "text": "Hi", "parse_data": intent}),
        ("b", {"event": "user", "text": "Yo"}),
        ("a", {"event": "action", "name": "utter_greet"}),
        ("a", {"event": "bot", "text": "Hello"}),
        ("a", {"event": "slot", "name": "rating", "value": 4}),
        ("a", {"event": "session_started"}),
        ("a", {"event": "slot", "name": "rating", "value": 4}),
        ("a", {"event": "user", "text": "Again"}),
    ]
    found = read([{"sender_id": sender} | event for sender, event in events])
    assert found["dialogue"].tolist() == ["a", "b", "a#2"]
    assert found["rating"].fillna(0).tolist() == [4, 0, 0]
    names = ["user", "system", "intent", "intent_confidence", "action"]
    assert found.loc[0, names].tolist() == ["Hi", "Hello", "greet", 0.5, "utter_greet"]
    assert "dialogue_rating" not in found


def test_other_containers(read, tmp_path):
    chat = [say("user", "Hi \ud83d"), say("assistant", "Yes")]
    assert read([chat, chat])["dialogue"].tolist() == [0, 1]
    assert read([chat])["user"].tolist() == ["Hi \ufffd"]
    assert read(json.dumps({"messages": chat}, indent=2))["system"].tolist() == ["Yes"]
    chat[0]["content"] = "Hi"
    table = pd.DataFrame({"conversation_id": ["x", "y"], "conversation": [chat, chat]})
    table.to_parquet(tmp_path / "a.parquet")
    table.assign(conversation=json.dumps(chat)).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.gz").write_bytes(gzip.compress(table.to_json(orient="records").encode()))
    for source in (table, *(tmp_path / name for name in ("a.parquet", "a.csv", "a.gz"))):
        found = read_transcripts(source).to_numpy().tolist()
        assert found == [["x", "Hi", "Yes"], ["y", "Hi", "Yes"]]


def test_rows_go_by_their_times_and_unusual_names_are_options(read):
    text = (
        "Chat ID,Sent At,Author,Body\n1,2027-01-02,Max,B\n2,2027-01-01,Ann,C\n1,2027-01-01,Ann,A\n"
    )
    with pytest.raises(ValueError, match=r"line 2: is 'Max' the user or the system\? Give user="):
        read(text, "a.csv")
    expected = {"user": ["A", "C"], "system": ["B", ""]}
    assert columns(read(text, "a.csv", system="max"), *expected) == expected
    text = text.replace("Chat ID,Sent At,Author,Body", "k,t,p,x")
    options = {"dialogue": "k", "order": "t", "speaker": "p", "utterance": "x", "user": ["Ann"]}
    assert columns(read(text, "a.csv", **options), *expected) == expected


GOOD = json.dumps({"id": 1, "messages": [say("user", "Hi"), say("assistant", "Yes")]})
OTHER = GOOD.replace("1", "2")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"{GOOD}\n\n{OTHER[:-2]}\n{GOOD}", "line 3 is not valid JSON"),
        (f"[\n{GOOD},\n{GOOD}]", "line 3: 'id' is 1, as it is in line 2"),
        (f'{GOOD}\n{{"id": 2}}', "line 2: 'messages' must be a list"),
        (f"{GOOD}\n7", "line 2: a record must be an object"),
        (f"{GOOD}\n{OTHER.replace('role', 'x')}", "line 2, message 1: the message names no spe"),
        (f"{GOOD}\n{OTHER.replace('content', 'x')}", "line 2, message 1: the message has no text"),
        (f"{GOOD}\n{OTHER.replace('user', 'usre')}", "line 2, message 1: is 'usre' the user or"),
        ('{"messages": []}', "nobody says anything"),
        ('{"sender_id": "a", "events": [{"event": "user"}, 3]}', "line 1, event 2: an event must"),
        (SAID.replace("b,new,user", ",new,user"), "line 8: the dialogue is not named"),
        (
            SAID.replace("speaker", "x").replace("user", "A"),
            "is known to hold the speaker: give speaker",
        ),
    ],
)
def test_errors_name_the_line(read, text, problem):
    with pytest.raises(ValueError, match=f"chats: .*{problem}"):
        read(text, "chats")


def test_a_conversation_that_forks_is_refused(read):
    parents = {"a": None, "b": "a", "c": "a", "d": "b", "e": "c"}
    shared = {"conversation_id": "a", "speaker": "user", "text": "Hi"}
    with pytest.raises(ValueError, match="line 1: the conversation forks"):
        read([{"id": name, "reply-to": parent} | shared for name, parent in parents.items()])


def test_commands_pair_a_table_unless_they_name_its_text(tmp_path):
    (path := tmp_path / "said.csv").write_text(SAID, encoding="utf-8")
    assert ExchangeTable(path, {}, others=True)["user"].text().count() == 3
    assert ExchangeTable(path, {"text": "text"})["text"].text().count() == 7
