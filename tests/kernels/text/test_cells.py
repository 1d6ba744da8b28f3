import numpy as np
import pytest

from dialstat import kernels, reference

PARTS = [
    "",
    "0",
    "00",
    "7",
    "1234567890",
    ".",
    "-",
    " ",
    "\0",
    "e",
    "ab",
    "é",
    "€",
    "\xa0",
    "語",
    "🙂",
]


def pieces(texts, width):
    """Two pieces, of which the second starts within its data."""
    data = "".join(texts).encode()
    offsets = np.cumsum([0, *(len(text.encode()) for text in texts)]).astype(width)
    half = len(texts) // 2
    return [(offsets[: half + 1], data[: offsets[half]]), (offsets[half:], data)]


@pytest.mark.parametrize("width", [np.int32, np.int64])
@pytest.mark.parametrize("n_texts", [0, 1, 2, 5, 5000])
def test_packed_texts_agree_with_their_twin(n_texts, width):
    rng = np.random.default_rng(n_texts)
    picks = [rng.integers(len(PARTS), size=rng.integers(7)) for _ in range(n_texts)]
    given = pieces(["".join(PARTS[i] for i in picked) for picked in picks], width)
    ours, twin = kernels.PackedTexts(given), reference.PackedTexts(given)
    assert len(ours) == n_texts
    np.testing.assert_equal(ours.distinct(), twin.distinct())
    np.testing.assert_equal(ours.shapes(), twin.shapes())
    assert ours.survey() == twin.survey()


def test_shapes():
    texts = ["007", "1005", "-0.0250", "#DIV/0!", "3f2a", "a sentence of five words"]
    shapes = kernels.PackedTexts(pieces(texts, np.int32)).shapes()[1]
    assert shapes == ["001", "1111", "-0.0110", "#DIV/0!", ""]


@pytest.mark.parametrize("offsets", [[0, 4], [-1, 2], [2, 1]])
@pytest.mark.parametrize("method", ["distinct", "shapes", "survey"])
def test_offsets_outside_the_data_are_refused(offsets, method):
    with pytest.raises(ValueError, match="within the data"):
        getattr(kernels.PackedTexts([(offsets, b"abc")]), method)()
