import json

import pandas as pd

from calls import row, scratch
from calls.quality import exchanges
from dialstat import io


@row("io.read_transcripts", sizes=(1000, 20_000), unit="exchanges", baseline=True)
def read_transcripts(n):
    path, roles = scratch(f"chats-{n}.jsonl"), {"user": "user", "system": "assistant"}
    with path.open("w") as file:
        for name, chat in exchanges(n)[0].groupby("dialogue"):
            said = [
                {"role": role, "content": exchange[party]}
                for exchange in chat.to_dict("records")
                for party, role in roles.items()
            ]
            print(json.dumps({"id": name, "messages": said}), file=file)

    def unpaired():
        chats = list(map(json.loads, path.read_text().splitlines()))
        return pd.json_normalize(chats, "messages", "id")

    return lambda: io.read_transcripts(path), {"json_normalize, unpaired": unpaired}


@row("io.exchange_parts", sizes=(30_000, 300_000), unit="exchanges", baseline=True)
def exchange_parts(n):
    path, frame = scratch(f"exchanges-{n}.parquet"), exchanges(10_000)[0]
    copies = [frame.assign(dialogue=frame["dialogue"] + k) for k in range(0, n, 10_000)]
    pd.concat(copies).to_parquet(path, index=False)
    return lambda: sum(1 for _ in io.exchange_parts(path, {}, others=True)), {
        "read_parquet, all at once": lambda: pd.read_parquet(path)
    }
