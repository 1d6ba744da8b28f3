"""The dialogues that a switcher has seen: only the columns that it uses, and no ids."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from secrets import token_bytes
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.categories import Categories, factorize, key
from dialstat._core.columns import as_numbers, column
from dialstat.mdp.log._columns import column_names
from dialstat.mdp.log._states import Bins, Coding
from dialstat.mdp.log._table import Log

_DIALOGUE, _USER = "__dialogue__", "__user__"
_KEPT_ROLES = ("action", "reward", "outcome", "ended", "propensity")
_SETTLED = 20  # dialogues, after which a column of whole numbers is expected to stay so


class Archive:
    """A log that grows by batches, each of which is checked against those before."""

    def __init__(self, features: list[Hashable], bins: Bins, options: dict[str, Any]) -> None:
        self._features, self._bins = features, bins
        context = options.get("context")
        self._options: dict[str, Any] = options | {
            "context": [] if context is None else column_names(context, "context")
        }
        self._frames: list[pd.DataFrame] = []
        self._values: dict[Hashable, list[Any]] = {}  # of the features that are not binned
        self._users: dict[int, int] = {}  # each user's number, by a keyed hash of the id
        self._salt, self.n_dialogues = token_bytes(16), 0

    @property
    def n_users(self) -> int:
        return len(self._users)

    @contextmanager
    def adding(self, dialogues: Any) -> Iterator[Log]:
        """Keep the dialogues, unless they do not fit the others or the caller then fails."""
        arrived = Log(dialogues, **self._options)
        before = self._frames.copy(), self._values, self.n_dialogues, self.n_users
        try:
            self._frames.append(self._coded(arrived))
            self._check(self._frames[-1])
            self.n_dialogues += arrived.n_dialogues
            yield arrived
        except BaseException:
            self._frames, self._values, self.n_dialogues, n_users = before
            while len(self._users) > n_users:
                self._users.popitem()
            raise

    def log(self) -> Log:
        self._frames = [pd.concat(self._frames, ignore_index=True)]
        options: dict[str, Any] = self._options | {
            "dialogue": _DIALOGUE,
            "user": _USER,
            "order": False,
        }
        return Log(self._frames[0], **options)

    @staticmethod
    def merged(values: list[Any], more: pd.Index) -> list[Any]:
        """`values`, and those of `more` that are new, whatever type each arrived as."""
        known = Categories(values)
        return values + [value for value in more.tolist() if known.code(value) < 0]

    def _coded(self, arrived: Log) -> pd.DataFrame:
        frame, options = arrived.frame, {"action": "action", "reward": "reward"} | self._options
        roles = [options[role] for role in _KEPT_ROLES if _names_a_column(options.get(role), frame)]
        kept = {name: column(frame, name, "dialogues") for name in [*roles, *options["context"]]}
        for name in self._features:
            kept[name] = arrived._feature(name, "feature_sets")
            if isinstance(self._bins, Mapping) and name in self._bins:
                kept[name] = pd.Series(as_numbers(kept[name], "bins"))
        ids: Any = [("dialogue", self.n_dialogues + n) for n in range(arrived.n_dialogues)]
        if arrived.user is not None:
            named = column(frame, arrived.user, "user").iloc[arrived._first_row].tolist()
            ids = [
                own if key(user) is None else key(user)
                for user, own in zip(named, ids, strict=True)
            ]
        digests = [blake2b(repr(user).encode(), digest_size=7, key=self._salt) for user in ids]
        users = [self._users.setdefault(int(d.hexdigest(), 16), len(self._users)) for d in digests]
        rows = arrived._rows
        dialogues = np.cumsum(np.isin(rows, arrived._first_row)) - 1
        columns = {name: values.array[rows] for name, values in kept.items()}
        numbers = {_DIALOGUE: self.n_dialogues + dialogues, _USER: np.take(users, dialogues)}
        return pd.DataFrame(columns | numbers)

    def _check(self, batch: pd.DataFrame) -> None:
        """A value that is new to a feature may change what kind of column it is."""
        values, changed = dict(self._values), []
        for name in self._features:
            binned = name in self._bins if isinstance(self._bins, Mapping) else self._bins
            if binned and batch[name].dtype.kind in "iuf":
                continue
            old = self._values.get(name, [])
            values[name] = self.merged(old, factorize(batch[name])[1])
            changed += [name] * (len(values[name]) > len(old))
            fractions = [v for v in values[name] if isinstance(key(v), float)]
            whole = old and all(isinstance(key(v), int) for v in old)
            if fractions and whole and self.n_dialogues >= _SETTLED:
                raise ValueError(
                    f"feature_sets: column {name!r} holds {fractions[0]}, but has held only whole "
                    "numbers. If it is continuous, give the switcher bins="
                )
        if changed:
            Coding.of(self.log(), changed, self._bins, "feature_sets")
        self._values = values

    def to_dict(self) -> dict[str, Any]:
        frame = self.log().frame if self._frames else pd.DataFrame()
        coded = {name: factorize(values) for name, values in frame.items()}
        return {
            "log_options": self._options,
            "columns": [
                {"name": name, "codes": codes, "values": np.asarray(values)}
                for name, (codes, values) in coded.items()
            ],
            "seen": list(self._values.items()),
            "users": np.array(list(self._users), dtype=np.int64),
            "salt": self._salt,
            "n_dialogues": self.n_dialogues,
        }

    def restore(self, fields: dict[str, Any]) -> None:
        columns = {
            c["name"]: pd.api.extensions.take(c["values"], c["codes"], allow_fill=True)
            for c in fields["columns"]
        }
        self._frames = [pd.DataFrame(columns)] if columns else []
        self._options, self._values = fields["log_options"], dict(fields["seen"])
        self._users = {digest: n for n, digest in enumerate(fields["users"].tolist())}
        self._salt, self.n_dialogues = fields["salt"], fields["n_dialogues"]


def _names_a_column(option: Any, frame: pd.DataFrame) -> bool:
    return option is not False and option in frame
