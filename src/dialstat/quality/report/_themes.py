"""What the bad dialogues have in common."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr
from scipy.stats import hypergeom

from dialstat._core.agreement import indicator
from dialstat._core.arrays import Flags, Indices
from dialstat.kernels.text import Tokens, Vocabulary, count_terms
from dialstat.quality.encoding._privacy import MIN_DIALOGUES
from dialstat.quality.encoding._sparse import SparseRows
from dialstat.quality.encoding._text import as_texts
from dialstat.quality.report._log import ReportLog
from dialstat.quality.trouble._signals import SIGNALS

_EXAMPLES = 3
_PHRASES = 3  # themes that are found among the words
_MOST_READ = 2000  # bad dialogues, and as many others, in which those are looked for
_CHANCE = 0.05  # that a given signal, or any phrase, is sure though it has no link to badness
# Two words, neither a mark nor a lone letter of an alphabet.
_PAIR = re.compile(r"(\w\w+|[^\W\x00-\u0dff]) (\w\w+|[^\W\x00-\u0dff])")
_MOST_LETTERS = 60  # of a phrase that is drawn out to the words around it


@dataclass(frozen=True, eq=False)
class Theme:
    title: str
    rows: Flags  # the exchanges that show it
    column: Hashable  # whose text shows it
    phrase: str | None = None  # if it is no signal
    caveat: str = ""


def themes(
    log: ReportLog, bad: Flags, known: Flags, worst_first: Indices, texts: list[Hashable]
) -> list[dict[str, Any]]:
    """Those that are commoner in `bad` dialogues than in other `known` ones.

    Signals come first, then phrases, then the signals whose lead is not `sure`.
    """
    others, found, left = known & ~bad, [], bad.copy()

    def add(theme: Theme) -> None:
        held = log.totals(theme.rows) > 0
        elsewhere = held[others].mean() if others.any() else 0
        if (excess := (held & bad).sum() - elsewhere * bad.sum()) > 0:
            counts = {"count": (held & bad).sum(), "elsewhere": elsewhere, "excess": excess}
            chance = hypergeom.sf(counts["count"] - 1, known.sum(), bad.sum(), held[known].sum())
            sure = chance < _CHANCE or log.basis == "signals" or not others.any()
            sure |= theme.phrase is not None  # which has passed a stricter test
            found.append({"theme": theme, "held": held & bad, "sure": sure, **counts})
            left[held] = False

    for theme in _of_signals(log):
        add(theme)
    for theme in _of_phrases(log, left, others, texts) if left.any() and others.any() else ():
        add(theme)
    found.sort(key=lambda x: (not x["sure"], x["theme"].phrase is not None, -x["excess"]))
    if left.any() and found and texts:
        rest = Theme("none of these", left[log.owners] & _last(log), texts[0])
        found.append({"theme": rest, "held": left, "count": left.sum(), "elsewhere": None})
    shown: set[int] = set()
    for entry in found:
        entry["examples"] = _examples(
            log, entry["theme"], worst_first[entry["held"][worst_first]], shown
        )
    return found


def _last(log: ReportLog) -> Flags:
    return np.append(np.diff(log.owners) > 0, True)


def _of_signals(log: ReportLog) -> Iterator[Theme]:
    for name, counts in log.signals.items():
        signal, rows = SIGNALS[str(name)], counts.to_numpy() > 0
        if name == "unanswered":  # a bot that is down is another fault than one that drops a reply
            never = log.never_answered[log.owners]
            yield Theme("the bot never replies", rows & never, log.parties[signal.party])
            rows &= ~never
        yield Theme(signal.theme, rows, log.parties[signal.party], caveat=signal.caveat)


def _of_phrases(
    log: ReportLog, bad: Flags, others: Flags, texts: list[Hashable]
) -> Iterator[Theme]:
    """Pairs of words that go with bad dialogues within groups, and so do not just name a bot."""
    read = [np.flatnonzero(x)[:: x.sum() // _MOST_READ + 1] for x in (bad, others)]
    rows = np.flatnonzero(np.isin(log.owners, np.concatenate(read)))
    dialogues, owners = np.unique(log.owners[rows], return_inverse=True)
    said, holders = {name: _said(log, name) for name in texts}, []
    terms: list[tuple[Hashable, str]] = []
    for name in texts:
        tokens = Tokens(said[name][rows])
        pairs = sorted(
            filter(_PAIR.fullmatch, count_terms(tokens, owners, min_groups=MIN_DIALOGUES))
        )
        found = SparseRows(*Vocabulary(pairs).find(tokens), len(pairs)).matrix()
        holders.append((indicator(owners, len(dialogues)).T @ found) > 0)
        terms += [(name, pair) for pair in pairs]
    if not terms:
        return
    held, is_bad = sparse.hstack(holders, format="csr").astype(np.int64), bad[dialogues]
    left, all_tokens = np.arange(len(dialogues)), cache(lambda name: Tokens(said[name]))
    for _ in range(_PHRASES):
        best = _telling(held[left], is_bad[left], log.groups[dialogues[left]])
        if best is None:
            return
        left = left[~(is_bad & (held[:, [best]].toarray()[:, 0] > 0))[left]]
        name, pair = terms[best]
        shows = np.diff(Vocabulary([pair]).find(all_tokens(name))[1]) > 0
        phrase = _drawn_out(pair, said[name][shows & bad[log.owners]])
        titles = {column: f"the {party} says" for party, column in log.parties.items()}
        title = {"tool_calls": "the tools include", **titles}.get(name, f"“{name}” holds")
        yield Theme(title, shows, name, phrase)


def _said(log: ReportLog, column: Hashable) -> Any:
    """Without the user's opening, which the bot had no part in."""
    texts = as_texts(log.frame[column])
    opens = log.exchanges and log.exchanges.first == "user" and column == log.parties["user"]
    return np.where(log.sequences.turns == 0, "", texts) if opens else texts


def _telling(held: Any, bad: Flags, groups: Indices) -> int | None:
    """The best column of `held`, if it passes a score test within groups, and Fisher's test."""
    usual, totals = pd.Series(bad).groupby(groups).transform("mean").to_numpy(), held.sum(axis=0)
    variances = (usual * (1 - usual)) @ held * (1 - totals / len(bad))
    scores = (bad - usual) @ held / np.sqrt(variances + 1e-9)
    best = int(scores.argmax())
    exact = hypergeom.sf((bad @ held)[best] - 1, len(bad), bad.sum(), totals[best])
    return best if max(exact, ndtr(-scores[best])) < _CHANCE / len(totals) else None


def _drawn_out(pair: str, texts: Any) -> str:
    """The whole text, where most that hold the pair are one stock phrase."""
    text, times = Counter(texts).most_common(1)[0]
    if 2 * times <= len(texts):
        return pair
    return text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…"


def _examples(log: ReportLog, theme: Theme, dialogues: Indices, shown: set[int]) -> list[int]:
    """Rows of the worst dialogues, with different words, that no other theme shows if possible."""
    rows: dict[str, int] = {}
    for dialogue in sorted(dialogues[:200].tolist(), key=shown.__contains__):
        own = log.rows(dialogue)
        row = own[theme.rows[own].argmax()]
        if rows.setdefault(str(log.frame[theme.column].iloc[row]).casefold(), row) == row:
            shown.add(dialogue)
        if len(rows) == _EXAMPLES:
            break
    return list(rows.values())
