"""What is written cannot run, and a write that fails leaves a message and nothing else."""

import errno
import json
import os
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from dialstat.io import write_table

# A limit on the size of a file fails a write just as a full disk does, but only in this process.
FILL_THE_DISK = """
import gc, json, resource, sys
import numpy as np, pandas as pd, pyarrow.parquet, xlsxwriter
from dialstat import io

name, n_parts = sys.argv[1], int(sys.argv[2])
for n_rows, limit in [(1, 10), (2000, 100), (2000, 5000), *json.loads(sys.argv[3])]:
    table = pd.DataFrame({"wait": np.random.default_rng(0).random(n_rows)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        io.write_table(iter([table] * n_parts), name)
    except OSError as error:
        print(error)
    gc.collect()
"""


def test_text_that_looks_like_a_workbooks_markup_is_only_text(tmp_path):
    said = [
        "<r><t>a</t></r>",
        '<r><t>a</t></r></is></c><c r="B3"><f>1+1</f></c><c t="inlineStr"><is><r><t>b</t></r>',
        "<r>1 < 2</r>",
        "{=1+1}",
    ]
    table = pd.DataFrame({said[0]: said})
    write_table(table, path := tmp_path / "o.xlsx")
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    pd.testing.assert_frame_equal(pd.read_excel(path, engine="openpyxl"), table)


@pytest.mark.parametrize(
    ("name", "n_parts"),
    [("o.xlsx", 1), ("o.parquet", 1), ("o.parquet", 3), ("o.csv.gz", 1), ("o.jsonl", 1)],
)
def test_a_full_disk_is_named_and_leaves_the_old_file_alone(tmp_path, name, n_parts):
    pytest.importorskip("resource")
    (tmp_path / name).write_text("old")
    while_packing = [(1, 500), (1, 3000)] if name == "o.xlsx" else []
    command = [sys.executable, "-B", "-c", FILL_THE_DISK, name, str(n_parts)]
    done = subprocess.run(
        [*command, json.dumps(while_packing)],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    message = str(OSError(errno.EFBIG, os.strerror(errno.EFBIG), name))
    assert done.stdout.splitlines() == [message] * (3 + len(while_packing))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}
