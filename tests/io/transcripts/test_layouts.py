"""The particulars of request logs, Rasa and ConvoKit, in made-up files."""

import json

import pytest
from transcript_layouts import CHAT, PAIRS, SAID, pairs, say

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
