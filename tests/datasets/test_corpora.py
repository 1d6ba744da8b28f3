import numpy as np
import pytest

from dialstat import datasets

USS = """
USER\tA "quiet table, please\tINFORM\t3,4,4,3
SYSTEM\tNone is left.\tNO_OFFER\t
SYSTEM\tAnother day?\tREQUEST\t
USER\tNA\t\t1,2,5
SYSTEM\tBye.\tBYE\t
USER\tOVERALL\t\t2,2,2

SYSTEM\t你好\t\t
USER\t退货\t\t5
"""


def write(folder, text, name="file.txt", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "text", [USS, "\ufeff" + USS.lstrip(), USS.replace("\n", "\r\n"), USS.replace("\n\n", "\n")]
)
def test_uss_exchanges(tmp_path, text):
    frame, y = datasets.read_uss(write(tmp_path, text))
    assert frame.to_numpy().tolist() == [
        [0, "", 'A "quiet table, please', "", "INFORM"],
        [0, "None is left. Another day?", "NA", "REQUEST", ""],
        [1, "你好", "退货", "", ""],
    ]
    assert y.tolist() == [3, 2, 5]


def test_uss_raters_and_unrated_turns(tmp_path):
    path = write(tmp_path, "USER\thi\t\t4,2\nUSER\tho\t\t\n")
    np.testing.assert_array_equal(datasets.read_uss(path, raters=True)[1], [[4, 2], [np.nan] * 2])
    np.testing.assert_array_equal(datasets.read_uss(path)[1], [2, np.nan])


@pytest.mark.parametrize("line", ["USER,hi,,3", "BOT\thi\t\t", "USER\thi\t\t3,7", "USER\thi\t3"])
def test_uss_names_a_bad_line(tmp_path, line):
    with pytest.raises(ValueError, match="line 2"):
        datasets.read_uss(write(tmp_path, f"\n{line}\n"))


def lego_row(call, confidence, rating):
    fields = [call, "Où?", "None", "complete", *["0"] * 16, confidence, *["1"] * 33]
    return ";".join([*fields, "call.wav", "angry", *[rating] * 4]) + "\n"


def test_lego_keeps_annotations_out_of_the_features(tmp_path):
    rows = [("7", "0.5", "5"), ("7", "\\N", "4"), ("8", "null", "\\N"), ("8", "NA", "")]
    text = "".join(lego_row(*row) for row in rows)
    frame, y = datasets.read_lego(write(tmp_path, text, encoding="latin-1"))
    assert frame.shape == (4, 54)
    assert not frame.columns.str.contains("IQ|Emotion|Audio").any()
    assert frame.iloc[2, :3].tolist() == [8, "Où?", "None"]
    np.testing.assert_array_equal(frame["ASRConfidence"], [0.5, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(y, [5, 4, np.nan, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;2;3\n", "expected 60 fields"),
        (lego_row("1", "0,5", "5"), "ASRConfidence must be a number"),
        (lego_row("1", "0.5", "9"), "not 1 to 5"),
    ],
)
def test_lego_refuses_other_layouts(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        datasets.read_lego(write(tmp_path, text))


def test_recordings(tmp_path):
    write(tmp_path, "\ufeffx,timestamp,phase\n1.5,10,Preparação\n", "b_raw.csv")
    write(tmp_path, "x,timestamp,phase\n2.5,10,Rest\n", "a_raw.csv")
    frame, y = datasets.read_gesture_phase(tmp_path)
    assert frame.to_numpy().tolist() == [["a_raw", 2.5], ["b_raw", 1.5]]
    assert y.tolist() == ["Rest", "Preparation"]
    with pytest.raises(FileNotFoundError, match="data"):
        datasets.read_occupancy(tmp_path)
    path = write(tmp_path, '"date","Light","Occupancy"\n"1",2001-01-01 10:00:00,3.5,1\n')
    frame, y = datasets.read_occupancy(path)
    assert (frame.to_numpy().tolist(), y.tolist()) == ([["file", 3.5]], [1])
    with pytest.raises(ValueError, match="'student' is not among"):
        datasets.read_deep_thought(path)


def test_public_files_have_their_published_sizes(data):
    for name, rows in [("MWOZ", 11_553), ("SGD", 12_833)]:
        frame, y = datasets.read_uss(data / "uss" / f"{name}.txt")
        assert (len(frame), frame["dialogue"].nunique(), y.median()) == (rows, 1000, 3)
    frame, y = datasets.read_gesture_phase(data / "gesture_phase")
    assert (frame.shape, frame["sequence"].nunique(), y.nunique()) == ((9901, 19), 7, 5)
    frame, y = datasets.read_occupancy(data / "occupancy")
    assert (frame.shape, set(y)) == ((20_560, 6), {0, 1})
    log = datasets.read_deep_thought(data / "deep_thought" / "level_difficulty.csv")
    assert (len(log), log["student"].nunique()) == (7168, 303)
    assert datasets.read_deep_thought(data / "deep_thought" / "raw_features.csv").shape[1] == 130


@pytest.mark.parametrize(
    ("rows", "message"),
    [("s1,PS,0\ns1,WE,4\nTotal,,4", "row 3: 'Total' has one row"), ("s1,,0", "has no values")],
)
def test_deep_thought_refuses_rows_that_are_no_steps(tmp_path, rows, message):
    (tmp_path / "log.csv").write_text(f"student,priorTutorAction,reward\n{rows}\n")
    with pytest.raises(ValueError, match=message):
        datasets.read_deep_thought(tmp_path / "log.csv")
