"""Turn users' arguments into the arrays that the native code relies on, or say why not."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dialstat.kernels._scan import are_distributions, partition, within

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

_FLOAT = np.dtype(np.float64)
MAX_INDEX = 2**31 - 2
MAX_CELLS = 2**31  # 16 GiB of float64 in one result or work array
LARGEST = 1e150  # squares and sums of squares of values this large stay finite


def numbers(name: str, values: ArrayLike, *ndims: int) -> Floats:
    """Return `values` as aligned, C-ordered float64 with one of the given numbers of axes."""
    if type(values) is np.ndarray and values.dtype == _FLOAT and values.ndim in ndims:
        flags = values.flags
        if flags.c_contiguous and flags.aligned:
            return values
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"got {array.dtype}")
        limit_cells(name, array.size)
        array = np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if ndims and array.ndim not in ndims:
        wanted = " or ".join(map(str, ndims))
        raise ValueError(f"{name} must have {wanted} axes, but has shape {array.shape}")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmask(values), np.nan, array)
    return array if array.flags.aligned else array.copy()


def finite(
    name: str, values: ArrayLike, *ndims: int, least: float | None = None, most: float = LARGEST
) -> Floats:
    """As `numbers`, and every value lies between `least` (by default, -most) and `most`."""
    array, least = numbers(name, values, *ndims), -most if least is None else least
    if not within(array.ravel(), least, most):
        where = np.argwhere(~((array >= least) & (array <= most)))[0]
        rule = "finite and not negative" if least == 0 else "finite"
        raise ValueError(
            f"{name} must be {rule} (and under {most:g} in size), "
            f"but holds {array[tuple(where)]} at {where.tolist()}"
        )
    return array


def probabilities(name: str, values: ArrayLike, *ndims: int) -> Floats:
    """As `finite`, and the last axis holds distributions."""
    array = numbers(name, values, *ndims)
    if array.size == 0 or array.ndim == 0:
        raise ValueError(f"{name} is empty")
    if not are_distributions(array.ravel(), array.shape[-1], 1e-5):
        totals = finite(name, array, least=0).sum(axis=-1)
        worst = np.unravel_index(abs(totals - 1).argmax(), totals.shape)
        row = f"row {[int(i) for i in worst]}" if worst else "it"
        raise ValueError(f"{name} must sum to 1, but {row} sums to {totals[worst]:.6g}")
    return array


def codes(name: str, values: ArrayLike, low: int, high: int, size: int | None = None) -> Codes:
    """Return a vector of whole numbers in [low, high) as int32."""
    array = np.asarray(values)
    if array.ndim != 1 or (size is not None and len(array) != size):
        wanted = "one axis" if size is None else f"shape ({size},)"
        raise ValueError(f"{name} must have {wanted}, but has shape {array.shape}")
    if array.dtype.kind not in "iub":
        array = finite(name, array)
        if (array != np.floor(array)).any():
            raise ValueError(f"{name} must be whole numbers")
    if array.size and (int(array.min()) < low or int(array.max()) >= high):
        where = int(np.argmax((array < low) | (array >= high)))
        raise ValueError(
            f"{name} must lie from {low} to {high - 1}, but holds {array[where]} at [{where}]"
        )
    return array.astype(np.int32)


def shaped(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}")


def count(name: str, value: Any, least: int = 1, most: int = MAX_INDEX) -> int:
    """Return a whole number from `least` to `most`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, got {value!r}")
    return operator.index(value)


def real(name: str, value: Any, least: float = 0, most: float = LARGEST) -> float:
    """Return a real number from `least` to `most`."""
    if not isinstance(value, int | float | np.integer | np.floating) or not least <= value <= most:
        rule = f"of at least {least:g}" if most == LARGEST else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a number {rule}, got {value!r}")
    return float(value)


def generator(seed: Any, name: str = "rng") -> np.random.Generator:
    try:
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**32, size=4, dtype=np.uint64)
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a seed or a Generator, got {seed!r}") from None


def choice(name: str, value: Any, *options: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def limit_cells(what: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"{what} would take {cells:,} numbers; the limit is {MAX_CELLS:,}")


def sequence_lengths(lengths: ArrayLike | None, n_rows: int) -> NDArray[np.intp]:
    """Return positive lengths that add up to `n_rows`. None means one sequence."""
    if n_rows == 0:
        raise ValueError("there are no rows: at least one is needed")
    if lengths is None:
        return np.array([n_rows], dtype=np.intp)
    if isinstance(lengths, np.ndarray) and lengths.dtype == np.intp and lengths.ndim == 1:
        checked = np.array(lengths, order="C")
        if partition(checked, n_rows):
            return checked
    checked = codes("lengths", lengths, 1, MAX_INDEX).astype(np.intp)
    if checked.sum() != n_rows:
        raise ValueError(f"lengths add up to {checked.sum()}, but there are {n_rows} rows")
    return checked
