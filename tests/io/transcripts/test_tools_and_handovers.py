"""What is neither party's speech: the staff, tools and thoughts."""

import json

import pytest
from transcript_layouts import CHAT, PAIRS, pairs, say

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
