"""Estimate Interaction Quality, exchange by exchange, and compare estimators and bots.

With no ratings, `signals` counts signs of trouble, and `rating_sheet` draws dialogues to rate.
Fit a `QualityEstimator` to the ratings that you have, and check it with `evaluate`.
`compare_groups` tests whether one bot is better, and `html_report` puts it all on one page.
"""

from dialstat._core.ratings import median_rating, votes
from dialstat.quality.encoding._columns import Columns
from dialstat.quality.evaluation._evaluate import evaluate
from dialstat.quality.evaluation._results import Evaluation
from dialstat.quality.evaluation.groups._compare import compare_groups
from dialstat.quality.evaluation.groups._rating_sheet import rating_sheet
from dialstat.quality.evaluation.groups._results import GroupComparison, GroupDifference
from dialstat.quality.models._stream import QualityStream
from dialstat.quality.models.estimator._estimator import QualityEstimator
from dialstat.quality.models.paper._features import FeatureStream, InteractionFeatures
from dialstat.quality.models.paper._hybrid import HybridHMM, HybridStream
from dialstat.quality.models.paper._pipelines import paper_models
from dialstat.quality.report._page import html_report
from dialstat.quality.trouble._table import signals

__all__ = [
    "Columns",
    "Evaluation",
    "FeatureStream",
    "GroupComparison",
    "GroupDifference",
    "HybridHMM",
    "HybridStream",
    "InteractionFeatures",
    "QualityEstimator",
    "QualityStream",
    "compare_groups",
    "evaluate",
    "html_report",
    "median_rating",
    "paper_models",
    "rating_sheet",
    "signals",
    "votes",
]
