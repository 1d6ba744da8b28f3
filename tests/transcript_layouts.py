"""A small chat, and writers of a table of utterances in each layout, as its makers write it."""

import json

PAIRS = [["q1", "a1"], ["q2", "a2"]]
SAID = [("user", "q1"), ("assistant", "a1"), ("user", "q2"), ("assistant", "a2")]


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def pairs(frame):
    return frame[["user", "system"]].to_numpy().tolist()


CHAT = [say(*said) for said in SAID]


def dialogues(table, shared):
    """Each dialogue's id, its `shared` fields, and (is the user's, text, fields) of each row."""
    found = {}
    for row in json.loads(table.to_json(orient="records")):
        name, speaker, text = (row.pop(key) for key in ("dialogue", "speaker", "text"))
        about = {key: row.pop(key) for key in shared}
        fields = {key: value for key, value in row.items() if value is not None}
        found.setdefault(name, (name, about, []))[2].append((speaker == "user", text or "", fields))
    return list(found.values())


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def openai(folder, found):
    def messages(said):
        yield {"role": "system", "content": "Be helpful."}
        for by_user, text, fields in said:
            if by_user:
                yield {"role": "user", "content": [{"type": "text", "text": text}], **fields}
            else:
                yield {"role": "assistant", "content": text, "refusal": None, **fields}

    records = [{"id": k, "metadata": x, "messages": list(messages(said))} for k, x, said in found]
    return write_lines(folder / "openai.jsonl", records)


def sharegpt(folder, found):
    def message(by_user, text, fields):
        return {"from": "human" if by_user else "gpt", "value": text, **fields}

    records = [{"id": k, **x, "conversations": [message(*m) for m in said]} for k, x, said in found]
    (path := folder / "sharegpt.json").write_text(json.dumps(records, indent=1))
    return path


def rasa_events(said):
    yield {"event": "action", "name": "action_session_start", "timestamp": 1.7e9}
    yield {"event": "session_started", "timestamp": 1.7e9}
    for at, (by_user, text, fields) in enumerate(said):
        event = {"timestamp": 1.7e9 + at, "text": text, "metadata": fields}
        if by_user:
            yield {"event": "action", "name": "action_listen", "timestamp": 1.7e9 + at}
            yield event | {"event": "user", "parse_data": {"intent": {}, "entities": []}}
        else:
            yield event | {"event": "bot", "data": {"buttons": None}}


def rasa(folder, found):
    records = [
        {"sender_id": name, "slots": about, "paused": False, "events": list(rasa_events(said))}
        for name, about, said in found
    ]
    return write_lines(folder / "trackers.jsonl", records)


def convokit(folder, found):
    """Last utterance first, with no times, so that only the replies tell the order."""
    (folder := folder / "corpus").mkdir()
    utterances = [
        {
            "id": f"{name}.{at}",
            "conversation_id": name,
            "text": text,
            "speaker": f"person-{name}" if by_user else "bot",
            "meta": fields,
            "reply-to": f"{name}.{at - 1}" if at else None,
            "timestamp": None,
            "vectors": [],
        }
        for name, _, said in found
        for at, (by_user, text, fields) in reversed(list(enumerate(said)))
    ]
    write_lines(folder / "utterances.jsonl", utterances)
    conversations = {name: {"meta": about, "vectors": []} for name, about, _ in found}
    write_lines(folder / "conversations.json", [conversations])
    write_lines(folder / "speakers.json", [{x["speaker"]: {"meta": {}} for x in utterances}])
    return folder


LAYOUTS = [openai, sharegpt, rasa, convokit]
