import pytest
from transcript_layouts import write_lines

from dialstat.io import read_transcripts


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        if isinstance(content, str):
            (path := tmp_path / "said.csv").write_text(content, encoding="utf-8")
        else:
            path = write_lines(tmp_path / "chats.jsonl", content)
        return read_transcripts(path, **options)

    return read
