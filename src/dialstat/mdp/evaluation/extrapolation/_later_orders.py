"""The orders past the first, which are too noisy to estimate and so are partly assumed.

The constants were chosen on simulated worlds. bench/ablation.py shows what each one buys.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dialstat._core.arrays import Floats

# The later orders' sum is normal. Its mean, and its spread too, are these shares of the first two.
OF_FIRST, OF_SECOND = 0.3, 0.5
CLEAR = 3  # an order is clear once its square is so many times its variance


class Extrapolated(NamedTuple):
    """A value, or one for each state.

    Attributes
    ----------
    error : the sampling error of its first order
    assumption : the standard deviation of the rest
    lasting : the part of that which does not come from noise, and so would outlast more data
    """

    value: Floats
    error: Floats
    assumption: Floats
    lasting: Floats


def with_later_orders(
    value: Floats, error: Floats, orders: Floats, order_errors: Floats, builds_up: bool
) -> Extrapolated:
    """From a value to first order, and the (2, ...) first two orders with their errors.

    Where a count `builds_up`, a second order is to be expected even if it does not show. It is then
    allowed as much variance again as the first has.
    """
    first, second = orders * _trust(orders, np.sqrt(CLEAR) * order_errors)
    spread = np.hypot(OF_FIRST * orders[0], OF_SECOND * second)
    return Extrapolated(
        value + OF_FIRST * first + OF_SECOND * second,
        error,
        np.hypot(spread, builds_up * error),
        np.hypot(OF_FIRST * first, OF_SECOND * second),
    )


def averaged(models: Sequence[Extrapolated]) -> Extrapolated:
    """The models' mean, with their disagreement as more assumption (Buckland and others, 1997).

    A surer model weighs more, but only a little, as it may be surely wrong.
    """
    values, errors, assumptions, lasting = np.swapaxes(models, 0, 1)
    weights = (np.hypot(errors, assumptions) + 1e-300) ** -0.5
    weights /= weights.sum(axis=0)
    value = (weights * values).sum(axis=0)

    def pooled(*parts: Floats) -> Floats:
        return np.hypot.reduce(
            np.concatenate([np.sqrt(weights) * part for part in parts]), initial=0
        )

    gaps = values - value
    return Extrapolated(value, pooled(errors), pooled(assumptions, gaps), pooled(lasting, gaps))


def _trust(estimate: Floats, noise: Floats) -> Floats:
    """James and Stein's factor."""
    return 1 - (noise / np.maximum(abs(estimate), noise + 1e-300)) ** 2
