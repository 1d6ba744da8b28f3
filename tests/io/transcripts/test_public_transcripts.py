"""Files as their projects publish them."""

import gzip
import json

from transcript_layouts import pairs

from dialstat.io import read_transcripts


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
