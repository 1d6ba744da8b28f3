"""Transcripts as providers, tracers and help desks write them; made up, but for the last."""

import gzip
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from transcript_layouts import write_lines

from dialstat.io import ExchangeTable, read_transcripts

PAIRS = [["q1", "a1"], ["q2", "a2"]]
SAID = [("user", "q1"), ("assistant", "a1"), ("user", "q2"), ("assistant", "a2")]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        if isinstance(content, str):
            (path := tmp_path / "said.csv").write_text(content, encoding="utf-8")
        else:
            path = write_lines(tmp_path / "chats.jsonl", content)
        return read_transcripts(path, **options)

    return read


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def pairs(frame):
    return frame[["user", "system"]].to_numpy().tolist()


CHAT = [say(*said) for said in SAID]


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
        lambda k, x: say(k, "", words=x),
        lambda k, x: say(k, x if k == "user" else None, words=x),
        lambda k, x: {"role": k, "one": f"it is {x}", "other": f"or is {x}"},
    ],
)
def test_text_that_cannot_be_found_is_an_error(read, message):
    with pytest.raises(ValueError, match=r"give .*utterance"):
        read([{"messages": [message(*said) for said in SAID]}] * 3)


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


# Handovers


@pytest.mark.parametrize(
    "staff", ["human_agent", "agent", "Live Agent", "operator", "human", "Kim"]
)
def test_the_staffs_words_and_ratings_are_credited_to_neither_party(read, staff):
    rows = ["customer,q1,", "bot,a1,2", "customer,q2,", f"{staff},here,5"]
    text = "chat,role,text,rating\n" + "".join(f"1,{row}\n" for row in rows)
    found = read(text, staff=["Kim"] if staff == "Kim" else [])
    assert pairs(found) == [["q1", "a1"], ["q2", ""]]
    assert found["handover"].tolist() == [False, True]
    assert found[["rating", "staff_rating"]].fillna(0).to_numpy().tolist() == [[2, 0], [0, 5]]


@pytest.mark.parametrize(
    "name", ["agent", "human_agent", "virtual_agent", "Customer Service", "SupportBot"]
)
def test_an_agent_with_no_bot_beside_it_is_the_system(read, name):
    found = read(f"chat,role,text\n1,customer,q1\n1,{name},a1\n")
    assert found.to_numpy().tolist() == [[1, "q1", "a1"]]


def test_a_dialogues_rating_stays_though_the_staff_speak_last(read):
    rows = ["1,user,q1,", "1,bot,a1,4", "2,user,q2,", "2,bot,a2,", "2,agent,here,1"]
    assert read("chat,role,text,csat\n" + "\n".join(rows))["csat"].tolist() == [4, 1]


def test_two_agents_who_talk_to_each_other_must_be_told_apart(read):
    text = "chat,role,text\n1,agent_1,q1\n1,agent_2,a1\n"
    with pytest.raises(ValueError, match="is 'agent_1' the user or the system"):
        read(text)
    assert pairs(read(text, user="agent_1")) == PAIRS[:1]


@pytest.mark.parametrize(
    ("tool", "hands_over"),
    [("transfer_to_human_agents", True), ("transfer_to_agent", False), ("transfer_money", False)],
)
def test_a_bot_may_hand_over_by_a_tool(read, tool, hands_over):
    chat = [*CHAT[:3], say("assistant", None, tool_calls=[{"function": {"name": tool}}])]
    assert ("handover" in read([{"messages": chat}])) == hands_over


# Tools and thoughts


def openai(failed):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    result = say("tool", "Error: no such order" if failed else "Errors: 0", tool_call_id="1")
    return [say("assistant", None, tool_calls=[call]), result]


def responses(failed):
    return [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]},
        {"type": "function_call", "name": "find", "call_id": "1", "arguments": "{}"},
        {"type": "function_call_output", "output": json.dumps({"error": "no" if failed else None})},
    ]


def anthropic(failed):
    thought = {"type": "thinking", "thinking": "hm"}
    return [
        say("assistant", [thought, {"type": "tool_use", "name": "find", "input": {}}]),
        say("user", [{"type": "tool_result", "content": "no", "is_error": failed}]),
    ]


def gemini(failed, call="functionCall", result="functionResponse"):
    response = {"name": "find", "response": {"error" if failed else "output": "no"}}
    return [
        say("model", [{"text": "hm", "thought": True}, {call: {"name": "find", "args": {}}}]),
        say("user", [{result: response, "text": None}]),
    ]


def gemini_in_python(failed):
    return gemini(failed, "function_call", "function_response")


def bedrock(failed):
    thought = {"reasoningContent": {"reasoningText": {"text": "hm"}}}
    result = {"content": [{"text": "no"}], "status": "error" if failed else "success"}
    return [
        say("assistant", [thought, {"toolUse": {"toolUseId": "1", "name": "find"}}]),
        say("user", [{"toolResult": result}]),
    ]


def opentelemetry(failed):
    parts = [{"type": "reasoning", "content": "hm"}, {"type": "tool_call", "name": "find"}]
    result = {"type": "tool_call_response", "response": "KeyError: 7" if failed else "found"}
    return [say("assistant", parts), say("tool", [result])]


def sharegpt(failed):
    result = "Traceback (most recent call last)" if failed else "{}"
    return [say("function_call", '{"name": "find"}'), say("observation", result)]


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize(
    "steps",
    [openai, responses, anthropic, gemini, gemini_in_python, bedrock, opentelemetry, sharegpt],
)
def test_a_tools_steps_are_part_of_one_exchange(read, steps, failed):
    found = read([{"messages": [CHAT[0], *steps(failed), *steps(False), *CHAT[1:]]}])
    assert pairs(found) == PAIRS
    assert found["tool_calls"].tolist() == ["find find", ""]
    assert found["n_tool_calls"].tolist() == [2, 0]
    assert list(found.get("tool_errors", [])) == [1, 0] * failed


def test_a_result_in_the_users_next_message_stays_with_its_call(read):
    call, result = anthropic(failed=True)
    result["content"].append({"type": "text", "text": "q2"})
    found = read([{"messages": [*CHAT[:2], call, result, CHAT[3]]}])
    assert pairs(found) == PAIRS
    assert found[["n_tool_calls", "tool_errors"]].to_numpy().tolist() == [[1, 1], [0, 0]]


def test_tools_in_a_table(read):
    found = read("chat,role,text\n1,user,q1\n1,tool,Error: down\n1,tool,\n1,bot,a1\n")
    assert found.iloc[0].tolist() == [1, "q1", "a1", 2, 1]


@pytest.mark.parametrize("field", [{"tokens": 12}, {"usage": {"output": 9}}, {"latency_ms": 80}])
def test_counts_on_two_replies_in_a_row_are_no_ratings(read, field):
    chat = [CHAT[0], say("assistant", "One moment", **field), say("assistant", "a1", **field)]
    assert pairs(read([{"messages": chat}])) == [["q1", "One moment\na1"]]


def test_thoughts_in_tags_are_not_the_reply(read):
    chat = [say("user", "<think>a</think>"), say("assistant", "<think>\nhm\n</think>\n\na1")]
    assert pairs(read([{"messages": chat}])) == [["<think>a</think>", "a1"]]


# A record a request


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("beside", [False, True])
def test_requests_that_repeat_the_messages_so_far_are_one_dialogue(read, step, beside):
    def request(session, n):
        said = [say("system", f"It is {n} o'clock"), *CHAT[: n - beside]]
        reply = {"response": CHAT[n - 1]} if beside else {}
        return {"id": f"{session}{n}", "session_id": session, "messages": said, "rating": n} | reply

    found = read([request(session, n) for n in (2, 4)[::step] for session in "st"])
    assert (pairs(found), found["dialogue"].tolist()) == (PAIRS * 2, list("sstt"))
    assert found["rating"].tolist() == [2, 4, 2, 4]


def test_requests_may_forget_their_start_or_be_made_again(read):
    third, again = [say("user", "q3"), say("assistant", "a3")], say("assistant", "better")
    lists = [CHAT[:2], CHAT, CHAT[2:] + third, [*CHAT[2:], third[0], again]]
    found = read([{"session_id": "s", "messages": said} for said in lists])
    assert pairs(found) == [*PAIRS, ["q3", "a3\nbetter"]]


def test_requests_in_opentelemetrys_spans(read):
    def span(n):
        said = [{"role": k, "parts": [{"type": "text", "content": x}]} for k, x in SAID[:n]]
        found = {"input.messages": json.dumps(said[:-1]), "output.messages": json.dumps(said[-1:])}
        found |= {"conversation.id": "c"}
        return {"attributes": {f"gen_ai.{key}": value for key, value in found.items()}}

    found = read([span(2), span(4)])
    assert (pairs(found), found["dialogue"].tolist()) == (PAIRS, ["c", "c"])


def test_a_sessions_separate_chats_stay_separate(read):
    records = [{"id": k, "session_id": "s", "messages": CHAT[k : k + 2]} for k in (0, 2)]
    assert read(records)["dialogue"].tolist() == [0, 2]


# Order


def timed(name, times, rows=(0, 1, 2, 3)):
    return f"chat,role,text,{name}\n" + "".join(f"1,{','.join(SAID[k])},{times[k]}\n" for k in rows)


MINUTES = ["2027-01-01 10:00", "2027-01-01 10:00", "2027-01-01 10:01", "2027-01-01 10:01"]
SECONDS = [f"2027-01-01 10:00:0{second}" for second in range(4)]


@pytest.mark.parametrize("name", ["timestamp", "time", "Zeit"])
@pytest.mark.parametrize("rows", [(0, 1, 2, 3), (3, 2, 1, 0)])
@pytest.mark.parametrize(
    "times",
    [
        MINUTES,
        SECONDS,
        [SECONDS[0], "", *SECONDS[2:]],
        [f"01/02/2027 10:0{minute}" for minute in range(4)],
        ["23:58:00", "23:59:00", "00:01:00", "00:02:00"],
        ["23:59", "23:59", "0:01", "0:01"],
        ["11:58 AM", "11:59 AM", "12:01 PM", "1:00 PM"],
    ],
)
def test_oldest_or_newest_first(read, name, rows, times):
    assert pairs(read(timed(name, times, rows))) == PAIRS


def test_newest_first_by_a_sort_that_keeps_ties_in_order(read):
    assert pairs(read(timed("timestamp", MINUTES, (2, 3, 0, 1)))) == PAIRS


@pytest.mark.parametrize("blank", ["", "NULL"])
def test_a_blank_time_in_another_chat_changes_nothing(read, blank):
    found = read(timed("timestamp", SECONDS, (3, 2, 1, 0)) + f"2,user,q3,{blank}\n")
    assert pairs(found) == [*PAIRS, ["q3", ""]]


def test_rows_in_no_order_are_sorted_unless_that_leaves_doubt(read):
    assert pairs(read(timed("timestamp", SECONDS, (2, 0, 3, 1)))) == PAIRS
    for times in (MINUTES, [SECONDS[0], "", *SECONDS[2:]]):
        with pytest.raises(ValueError, match="oldest first already, give order=False"):
            read(timed("timestamp", times, (3, 0, 2, 1) if times is MINUTES else (2, 0, 3, 1)))
    assert pairs(read(timed("timestamp", SECONDS[::-1]), order=False)) == PAIRS


@pytest.mark.parametrize("listing", ["oldest first", "turned over", "sorted newest first"])
def test_simulated_exports_to_the_minute_give_their_true_pairs(listing):
    rng = np.random.default_rng(0)
    for _ in range(15):
        chats = np.sort(rng.integers(12, size=100))
        turns = pd.Series(chats).groupby(chats).cumcount().to_numpy()
        by_user = (turns + rng.integers(2)) % 2 == (rng.random(100) < 0.05)
        seconds = np.where(by_user, rng.exponential(40, 100), rng.exponential(4, 100)).cumsum()
        times = pd.to_datetime(seconds, unit="s").floor("min")
        said = {"chat": chats, "role": np.where(by_user, "user", "bot"), "text": np.arange(100)}
        truth, table = pd.DataFrame(said), pd.DataFrame(said | {"time": times})
        if listing == "turned over":
            table = table[::-1]
        elif listing == "sorted newest first":
            table = table.sort_values("time", ascending=False, kind="stable")
        found = read_transcripts(table).sort_values("dialogue", kind="stable")
        assert pairs(found) == pairs(read_transcripts(truth))


def test_a_duration_called_time_orders_nothing(read):
    assert pairs(read(timed("time", [3.5, 0.2, 7.0, 0.4]))) == PAIRS
    assert pairs(read(timed("turn_id", [70_001, 20_002, 90_003, 10_004]))) == PAIRS
    with pytest.raises(ValueError, match="may not be what orders the rows"):
        read(timed("time", [3.5, 0.2], (0, 1)))


def test_a_list_that_is_newest_first(read):
    chat = [message | {"created_at": 1_800_000_000 + at} for at, message in enumerate(CHAT)]
    assert pairs(read([{"object": "list", "data": chat[::-1]}])) == PAIRS


# Rasa


def user(text, **fields):
    return {"event": "user", "text": text, **fields}


def bot(text, **fields):
    return {"event": "bot", "text": text, **fields}


def action(name):
    return {"event": "action", "name": name}


def slot(name, value):
    return {"event": "slot", "name": name, "value": value}


def opening(*slots):
    return [
        action("action_session_start"),
        {"event": "session_started"},
        *slots,
        action("action_listen"),
    ]


def tracker(*events):
    return {"sender_id": "s", "events": [x | {"timestamp": 1e9 + k} for k, x in enumerate(events)]}


def test_rasas_metadata_and_slots_stay_with_their_session(read):
    old, new = (slot("session_started_metadata", {"bot": name}) for name in ("old", "new"))
    first = [old, *opening(old), user("q1"), bot("a1"), slot("stars", 5)]
    second = [new, *opening(old, slot("stars", 5), new), user("q2"), bot("a2")]
    found = read([tracker(*first, *second) | {"slots": {"stars": 5}}]).drop(columns="timestamp")
    assert found.drop(columns="user_timestamp").fillna(0).to_dict("list") == {
        "dialogue": ["s", "s#2"],
        "user": ["q1", "q2"],
        "system": ["a1", "a2"],
        "stars": [5, 0],
        "bot": ["old", "new"],
    }


def test_a_greeting_of_rasas_session_start_opens_the_new_session(read):
    start, *rest = opening()
    found = read([tracker(user("q1"), bot("a1"), start, bot("Welcome"), *rest, user("q2"))])
    assert found["dialogue"].tolist() == ["s", "s#2", "s#2"]


def test_rasa_rejects_a_slot_in_a_form_but_only_clears_it_afterwards(read):
    rejected = [
        user("11"),
        slot("rating", 11),
        action("rate_form"),
        bot("1-5"),
        slot("rating", None),
    ]
    saved = [
        user("4"),
        slot("rating", 4),
        action("rate_form"),
        action("action_save"),
        bot("Thanks"),
    ]
    found = read([tracker(*rejected, *saved, slot("rating", None))])
    assert found["rating"].fillna(0).tolist() == [0, 4]


def test_rasas_speakers(read):
    events = [user("q1", metadata={"role": "assistant"}), bot("a1", metadata={"role": "user"})]
    events += [user("EXTERNAL: remind", metadata={"is_external": True}), bot("Still there?")]
    found = read([tracker(*events, user("q2"), {"event": "agent", "text": "Kim here"})])
    assert pairs(found) == [["q1", "a1\nStill there?"], ["q2", ""]]
    assert found["handover"].tolist() == [False, True]


def test_rasas_events_that_were_saved_twice(read):
    whole = tracker(*opening(), user("q1"), bot("a1"), user("q1"), bot("a1"))
    for records in ([whole, whole], [x | {"sender_id": "s"} for x in whole["events"] * 2]):
        found = read(records)
        assert (pairs(found), set(found["dialogue"])) == (PAIRS[:1] * 2, {"s"})


# ConvoKit


def corpus(speakers, parents=(None, 0, 1, 2)):
    return [
        {"id": k, "conversation_id": 0, "speaker": speakers[k % 2], "text": SAID[k][1]}
        | {"reply-to": parent, "meta": {"role": k % 2}}
        for k, parent in enumerate(parents)
    ]


def test_convokits_role_of_0_is_kept(read):
    assert pairs(read(corpus(["p7", "p9"]), user=[0])) == PAIRS
    found = read(corpus(["user", "bot"]))
    assert (pairs(found), found["user_role"].tolist()) == (PAIRS, [0, 0])


def test_two_replies_to_one_utterance_are_refused(read):
    with pytest.raises(ValueError, match="line 1: the conversation forks"):
        read(corpus(["user", "bot"], [None, 0, 0]))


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


# Public files


def test_tau_bench(data):
    found = read_transcripts(path := data / "transcripts/tau_airline.json.gz")
    records = json.loads(gzip.decompress(path.read_bytes()))
    said = [message for record in records for message in record["traj"]]
    assert found["user"].tolist() == [x["content"].strip() for x in said if x["role"] == "user"]
    assert found["n_tool_calls"].sum() == sum(len(x.get("tool_calls", ())) for x in said)
    chats = found.groupby("dialogue")
    assert (len(chats), len(found), chats["tool_errors"].any().sum()) == (200, 1490, 36)
    assert found["handover"].sum() == sum(x.get("name") == "transfer_to_human_agents" for x in said)
    assert (chats["reward"].first().mean(), found["task_id"].nunique()) == (0.42, 50)


def test_llama_factorys_files(data):
    def both(name):
        text = (path := data / "transcripts" / name).read_text("utf-8")
        records = json.loads(text) if name.endswith("json") else map(json.loads, text.splitlines())
        return pairs(read_transcripts(path)), list(records)

    found, records = both("alpaca.json")
    assert found == [
        [f"{x['instruction']}\n{x['input']}".strip(), x["output"].strip()] for x in records
    ]
    found, records = both("typed_parts.jsonl")
    assert found == [[said["content"][0]["value"] for said in x["messages"]] for x in records]
    found, records = both("preferences.json")
    assert {x["chosen"]["value"].strip() for x in records} <= {reply for _, reply in found}
    assert all(map(all, found))
