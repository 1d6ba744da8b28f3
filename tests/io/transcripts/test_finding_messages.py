"""Finding the messages, their speakers and their text in made-up files of any shape."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from transcript_layouts import CHAT, PAIRS, SAID, pairs, say, write_lines

from dialstat.io import ExchangeTable, read_transcripts

# Text


@pytest.mark.parametrize(
    "message",
    [
        lambda k, x: {"role": k, "parts": [{"type": "text", "content": x}]},
        lambda k, x: {"role": k, "parts": [{"text": x, "thoughtSignature": "c2ln"}]},
        lambda k, x: say(k, [{"type": "text", "value": x}]),
        lambda k, x: say(k, [{"type": "text", "text": {"value": x, "annotations": []}}]),
        lambda k, x: say(k, [{"image": {"format": "png"}}, {"text": x}]),
        lambda k, x: {"role": k, "text": {"value": x}},
        lambda k, x: {"role": k, "text": None, "value": x},
        lambda k, x: {"role": k, "text": "", "content": x},
        lambda k, x: (
            {"role": k, "text": None, "value": x} if k == "user" else {"role": k, "text": x}
        ),
        lambda k, x: {"author": {"role": k}, "content": {"content_type": "text", "parts": [x]}},
        lambda k, x: {"type": {"user": "human", "assistant": "ai"}[k], "data": {"content": x}},
        lambda k, x: {"sender": "p" + str(len(k)), "sender_class": k, "text": x},
        lambda k, x: {"wer": k, "was": x},
    ],
)
def test_the_speaker_and_the_text_are_found(read, message):
    assert pairs(read([{"messages": [message(*said) for said in SAID]}])) == PAIRS


@pytest.mark.parametrize(
    "message",
    [
        lambda k, x: say(k, [{"type": "text", "words": x}]),
        lambda k, x: say(k, {"answer": x}),
        lambda k, x: say(k, None),
        lambda k, x: say(k, None, status="message sent"),
        lambda k, x: {"role": k, "id": x},
        lambda k, x: say(k, "", words=x),
        lambda k, x: say(k, x if k == "user" else None, words=x),
        lambda k, x: {"role": k, "one": f"it is {x}", "other": f"or is {x}"},
    ],
)
def test_text_that_cannot_be_found_is_an_error(read, message):
    with pytest.raises(ValueError, match=r"give .*utterance"):
        read([{"messages": [message(*said) for said in SAID]}] * 3)


@pytest.mark.parametrize(
    "rows", ["bot,text\n1,user,New bot,\n1,bot,New bot,", "v\n1,user,New bot\n1,bot,New bot"]
)
def test_no_other_column_stands_in_for_texts_that_were_removed(read, rows):
    with pytest.raises(ValueError, match=r"give .*utterance"):
        read(f"chat,speaker,{rows}")


def test_the_option_finds_nested_text(read):
    chat = [say(role, {"answer": text}) for role, text in SAID]
    assert pairs(read([{"messages": chat}], utterance="content.answer")) == PAIRS


def test_a_tables_speaker_and_text_are_found_by_their_values(read):
    text = "chat,kind,code,zeile\n1,Customer,x-1,where is it\n1,Bot,x-2,on its way\n"
    assert pairs(read(text)) == [["where is it", "on its way"]]
    assert pairs(read("chat,role,text,value\n1,user,,q1\n1,bot,a1,\n")) == PAIRS[:1]
    with pytest.raises(ValueError, match="every text is empty"):
        read("chat,role,text\n1,user,\n1,bot,\n")


# Where the messages are


@pytest.mark.parametrize("key", ["conversation", "dialog", "chat", "dialogue", "traj", "x"])
def test_the_messages_may_be_under_any_key(read, key):
    found = read([{key: CHAT, "steps": [{"name": "a"}]}] * 2)
    assert pairs(found) == PAIRS * 2
    assert found["dialogue"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "record",
    [
        {"request": {"body": {"messages": CHAT}}},
        {"log": [list(said) for said in SAID]},
        {"log": [[*said, None, [1]] for said in SAID]},
        {"log": [list(said[::-1]) for said in SAID]},
        {"log": [{"human": q, "assistant": a} for q, a in PAIRS]},
        {"log": [{"bot_response": a, "user_message": q} for q, a in PAIRS]},
        {"turns": [{"question": q, "answer": a} for q, a in PAIRS]},
        {"turns": [{role: text} for role, text in SAID]},
        {"instruction": "q2", "input": "", "output": "a2", "history": PAIRS[:1]},
        {"question": "q1", "answer": "a2", "steps": CHAT},
        {"instruction": "Ask twice", "steps": CHAT},
        {"prompt": CHAT[:3], "completion": CHAT[3:]},
        {"messages": CHAT[:3], "response": {"choices": [{"index": 0, "message": CHAT[3]}]}},
        {"messages": CHAT[:3], "response": "a2"},
        {"messages": CHAT, "response": "ok"},
    ],
)
@pytest.mark.parametrize("n_records", [1, 2])
def test_other_ways_to_list_a_dialogue(read, record, n_records):
    found = read([record] * n_records)
    assert pairs(found) == PAIRS * n_records
    assert found["dialogue"].nunique() == n_records


def test_the_option_settles_which_list_and_that_bare_texts_take_turns(read):
    records = [{"original": CHAT, "masked": CHAT[:2], "dialog": ["q1", "a1", "q2", "a2"]}] * 2
    with pytest.raises(ValueError, match="give messages='dialog'"):
        read(records)
    assert pairs(read(records, messages="dialog")) == PAIRS * 2
    with pytest.raises(ValueError, match="each hold messages: give messages='original'"):
        read([{"original": CHAT, "masked": CHAT[:2], "id": 1}])
    assert pairs(read(records, messages="masked")) == PAIRS[:1] * 2
    with pytest.raises(ValueError, match="did you mean 'masked'"):
        read(records, messages="maskd")
    with pytest.raises(ValueError, match=r"no messages can be found among \['steps'\]"):
        read([{"steps": [{"name": "a"}]}] * 2)


def test_messages_with_nothing_but_text_take_turns_only_on_request(read):
    records = [{"turns": [{"text": text, "state": {}} for _, text in SAID]}] * 2
    with pytest.raises(ValueError, match="If the parties take turns"):
        read(records)
    assert pairs(read(records, messages="turns")) == PAIRS * 2


def test_a_messages_id_does_not_pass_for_a_users(read):
    found = read([{"messages": [said | {"id": f"m{at}"} for at, said in enumerate(CHAT)]}])
    assert found.columns[3:].tolist() == ["id", "user_message_id"]


def test_pairs_of_a_text_and_its_reply(read):
    chat = [["Where is my order?", "On its way."], ["Thanks", None]]
    assert pairs(read([{"chat": chat}])) == [chat[0], ["Thanks", ""]]
    with pytest.raises(ValueError, match="is 'Ann' the user or the system"):
        read([{"chat": [["Ann", "Hi"], ["Max", "Yes?"], ["Ann", "Bye"]]}])


def test_prompts_and_completions(read):
    rows = [{"prompt": q, "completion": a, "model": "m", "user": "u1"} for q, a in PAIRS]
    assert read(rows)["dialogue"].tolist() == [0, 1]
    assert pairs(read(rows)) == pairs(read_transcripts(pd.DataFrame(rows))) == PAIRS
    found = read(
        "session_id,time,question,answer,rating\ns,10:01,q3,,\ns,10:01,q2,a2,2\ns,10:00,q1,a1,1\n"
    )
    assert pairs(found) == [*PAIRS, ["q3", ""]]
    assert found["rating"].fillna(0).tolist() == [1, 2, 0]


def test_commands_take_the_same_options(tmp_path):
    chat = [say("Ann", "q1"), say("Max", "a1"), say("Kim", "here")]
    path = write_lines(tmp_path / "a.jsonl", [{"raw": chat, "masked": chat[:1]}] * 2)
    options = {"messages": "raw", "user": ["Ann"], "staff": ["Kim"]}
    table = ExchangeTable(path, {"dialogue": "dialogue"}, others=True, **options)
    assert (table["system"].text().tolist(), table["handover"].values().all()) == (["a1"] * 2, True)


def test_texts_that_look_like_json_stay_texts(read):
    found = read([{"messages": CHAT[:1], "response": '{"total": 3}'}])
    assert pairs(found) == [["q1", '{"total": 3}']]
    found = read("chat,role,text,transcript\n1,user,[[[1a,['x']\n1,bot,[],\n")
    assert pairs(found) == [["[[[1a", "[]"]]


def test_a_command_leaves_a_table_of_exchanges_as_it_is(tmp_path):
    rows = [{"dialogue": 1, "prompt": q, "answer": a, "notes": CHAT} for q, a in PAIRS]
    assert not ExchangeTable(
        write_lines(tmp_path / "a.jsonl", rows), {"dialogue": "dialogue"}
    ).paired


@pytest.mark.parametrize(
    "wrapped",
    [
        {"version": 1, "data": [{"id": "a", "log": CHAT}, {"id": "b", "log": CHAT}]},
        {"conversations": [{"id": "a", "messages": CHAT}, {"id": "b", "messages": CHAT}]},
        {"a": {"content": CHAT}, "b": {"content": CHAT}},
        {"a": CHAT, "b": CHAT},
        {"a": {"log": CHAT, "url": "x"}, "b": {"log": CHAT, "url": "y"}},
        {"train": [{"id": "a", "log": CHAT}], "test": [{"id": "b", "log": CHAT}]},
    ],
)
def test_one_object_around_all_dialogues(read, wrapped):
    found = read([wrapped])
    assert (pairs(found), found["dialogue"].tolist()) == (PAIRS * 2, list("aabb"))


@pytest.mark.parametrize("content", [CHAT, {"turns": CHAT}])
def test_a_folder_with_a_file_a_dialogue(tmp_path, content):
    for name in ("a.json", "b.json", ".hidden.json"):
        (tmp_path / name).write_text(json.dumps(content, indent=1))
    found = read_transcripts(tmp_path)
    assert (pairs(found), found["dialogue"].tolist()) == (PAIRS * 2, [0, 0, 1, 1])
    assert found["file"].tolist() == ["a.json", "a.json", "b.json", "b.json"]
    (tmp_path / "c.json").write_text("{")
    with pytest.raises(ValueError, match=r"c\.json: line 1"):
        read_transcripts(tmp_path)


def test_lists_as_pandas_reads_and_writes_them(tmp_path):
    call = {"function": {"name": "clock"}}
    chat = [say(role, [{"type": "text", "text": text}]) for role, text in SAID]
    chat.insert(1, say("assistant", None, tool_calls=[call]))
    table = pd.DataFrame({"id": ["x", "y"], "messages": [chat, chat]})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv")
    stored = pd.read_parquet(tmp_path / "a.parquet")
    assert isinstance(stored["messages"][0], np.ndarray)
    for source in (stored, tmp_path / "a.parquet", tmp_path / "a.csv"):
        found = read_transcripts(source)
        assert (pairs(found), found["tool_calls"].tolist()) == (PAIRS * 2, ["clock", ""] * 2)


# Size


@pytest.mark.parametrize("on_messages", [False, True])
def test_fields_that_are_keyed_by_id_take_linear_memory(read, on_messages):
    def record(k):
        about = {"metadata": {f"order-{k}": {"price": k}} | ({"rating": 4} if k < 2 else {})}
        return (
            {"messages": [CHAT[0], CHAT[1] | about]}
            if on_messages
            else {"messages": CHAT[:2]} | about
        )

    tracemalloc.start()
    found = read(list(map(record, range(4000))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert (found["rating"].count(), found["rare_fields"][7]) == (2, {"order-7.price": 7})


def test_records_in_memory_are_led_to_a_table():
    records = [{"messages": CHAT}]
    with pytest.raises(TypeError, match=r"pandas\.DataFrame\(records\)"):
        read_transcripts(records)
    assert pairs(read_transcripts(pd.DataFrame(records))) == PAIRS
