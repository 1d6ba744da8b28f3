import pytest

from dialstat import datasets, io


def test_the_chats_are_read_as_transcripts_with_the_stated_failures(tmp_path):
    chats = datasets.simulate_chats(2000, rng=0)
    chats.to_json(tmp_path / "chats.jsonl", orient="records", lines=True)
    frame = io.read_transcripts(tmp_path / "chats.jsonl")

    failed = frame["system"].str.contains("Sorry|not")
    shares = failed.groupby(frame["bot"]).mean().to_dict()
    assert shares == pytest.approx({"old": 0.4, "new": 0.25}, abs=0.03)
    assert frame.dropna()["dialogue"].nunique() == 400
    assert frame["rating"][failed].mean() < 2.5 < 4 < frame["rating"][~failed].mean()
    assert frame.groupby("dialogue").size().between(4, 8).all()
    assert chats.equals(datasets.simulate_chats(2000, rng=0))
