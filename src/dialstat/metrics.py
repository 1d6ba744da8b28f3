"""Agreement between true and predicted ratings.

Each function takes the true labels `y` and the `predicted` ones. Two Series are matched by
their index, and anything else by position.
Rows whose `y` is missing are unrated and left out; a missing prediction for a rated row
is an error. Labels have an order if they are numbers, an ordered `pandas.Categorical`,
or only two. No function returns NaN.
"""

from numpy.typing import ArrayLike

from dialstat._core.agreement import Agreement

__all__ = ["kappa", "rho", "uar"]


def uar(y: ArrayLike, predicted: ArrayLike) -> float:
    """Unweighted average recall: the mean recall over the classes present in `y`.

    Parameters
    ----------
    y : array_like
        The true labels. Rows where they are missing are left out.
    predicted : array_like
        The predicted labels.

    Returns
    -------
    float
        From 0 to 1. With k classes, a constant prediction scores 1 / k.

    Examples
    --------
    >>> uar([1, 1, 1, 2], [1, 1, 1, 1])
    0.5
    """
    table = Agreement.of(y, predicted)
    return float(table.uar(table.counts)[0])


def kappa(y: ArrayLike, predicted: ArrayLike) -> float:
    """Cohen's kappa, with each disagreement weighted by the distance between the ratings.

    The distance is that of the rating values, also when a rating in between never occurs.
    Labels with no order are all equally far apart, which gives the unweighted kappa.
    A constant prediction scores 0, even against the same constant: it is no better than chance.

    Parameters
    ----------
    y : array_like
        The true labels. Rows where they are missing are left out.
    predicted : array_like
        The predicted labels.

    Returns
    -------
    float
        1 for full agreement, and 0 for as much as chance gives.

    Examples
    --------
    >>> kappa([1, 2, 5, 5], [1, 2, 2, 5])
    0.6
    """
    table = Agreement.of(y, predicted)
    return float(table.kappa(table.counts)[0])


def rho(y: ArrayLike, predicted: ArrayLike) -> float:
    """Spearman's rank correlation, with mean ranks for ties.

    It is 0 when either side is constant, and an error for labels with no order.

    Parameters
    ----------
    y : array_like
        The true labels. Rows where they are missing are left out.
    predicted : array_like
        The predicted labels.

    Returns
    -------
    float
        From -1 to 1.

    Examples
    --------
    >>> rho([1, 2, 3], [3, 4, 5])
    1.0
    """
    table = Agreement.of(y, predicted)
    return float(table.rho(table.counts)[0])
