"""The options of `dialstat quality`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from dialstat.cli import _options as options
from dialstat.cli._options import add_command, columns, whole

# Options that go to the library under their own names.
EXCHANGES = ["sheet", "encoding", "delimiter", "quote", "decimal", "date_format", "corpus"]
EXCHANGES += ["dialogue", "order", "first", "messages", "speaker", "utterance"]
EXCHANGES += ["user", "system", "staff"]
RATED = [*EXCHANGES, "rating", "votes", "dialogue_rating", "labels", "judge", "weight", "cluster"]
RATED += ["text", "features", "ignore", "categorical", "rating_sheet"]

_EVALUATE_EXAMPLES = """examples:
  dialstat quality evaluate calls.csv --rating rating --text system,user
  dialstat quality evaluate interactions.csv --corpus lego --paper

The LEGO reader is tested only on a made-up file of that corpus's layout.
"""
_REPORT_EXAMPLES = """examples:
  dialstat quality report chats.jsonl
  dialstat quality report chats.jsonl --rating-sheet to-rate.xlsx --by created_at --period week
  dialstat quality report chats.jsonl --rating feedback.score --by model
  dialstat quality report said.csv --votes breakdown,possible,fine --output bots.html

FILE may hold transcripts (OpenAI-style messages, ShareGPT, Rasa, a ConvoKit folder,
or a table with a row an utterance), or a row an exchange.
"""


def given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: vars(args)[name] for name in names}


def add_quality(commands: Any) -> None:
    _add_report(commands)
    _add_signals(commands)
    _add_sheet(commands)
    about = "cross-validate estimators on rated dialogues"
    command = add_command(commands, "evaluate", "_quality", about, _EVALUATE_EXAMPLES)
    _rated_file(command)
    group = command.add_argument_group("analysis")
    about = "add the paper's SVM, HMM and CHMMs of 5 to 11 states"
    group.add_argument("--paper", action="store_true", help=about)
    either = group.add_mutually_exclusive_group().add_argument
    either("--folds", **whole(2, 6, "folds of whole dialogues (default: 6)"))
    either("--test", metavar="FILE", type=Path, help="train on all of FILE, and test on this one")
    options.add_resampling(group)
    options.add_output(command, "the default estimator's confusion matrix")

    command = add_command(commands, "train", "_quality", "fit the default estimator and save it")
    _rated_file(command)
    command.add_argument("--save", metavar="MODEL", type=Path, required=True, help="where to")
    options.add_seed(command)

    command = add_command(
        commands, "predict", "_predict", "rate each exchange with a saved estimator"
    )
    command.add_argument("--model", type=Path, required=True, help="a file that train saved")
    about = "where the model's sentence encoder is now: its folder, or its name on the hub"
    command.add_argument("--embedding", metavar="MODEL", help=about)
    options.add_file(command, dialogue=None)
    _transcripts(command, first=None)
    _corpus(command)
    add = options.add_output(command, "one dialogue's quality")
    either = command.add_mutually_exclusive_group().add_argument
    either("--dialogues", action="store_true", help="a row for each dialogue, worst first")
    either("--explain", action="store_true", help="the words and values behind each rating")
    add("--plot-dialogue", metavar="ID", help="the dialogue to plot (default: the first)")
    add("--output", metavar="TABLE", type=Path, help="write the table here, not to standard output")


def _add_report(commands: Any) -> None:
    about = "write a page on what goes wrong and which group is better, with ratings or without"
    command = add_command(commands, "report", "_quality", about, _REPORT_EXAMPLES)
    _rated_file(command, target="rater")
    group = command.add_argument_group("report")
    add = group.add_argument
    add("--by", metavar="COL", help="the groups to compare (default: bot or model, if there)")
    add("--period", choices=["day", "week", "month"], help="--by holds times: group them so")
    add("--scores", metavar="COL", help="an outside judge's: alone, or to narrow the comparison")
    about = "compare the rated dialogues as they are, even if they are no random sample"
    add("--no-scores", **options.none_for("scores", about))
    about = "the rating under which a dialogue is bad (default: mid-scale)"
    add("--bad-below", metavar="X", type=float, help=about)
    add("--worst", **whole(1, 10, "dialogues to show (default: 10)"))
    add("--title", default="Dialogue quality", help="of the page")
    add("--level", type=float, default=0.95, help="of intervals (default: 0.95)")
    options.add_seed(group)
    add("--output", metavar="HTML", type=Path, help="where to (default: NAME-report.html, here)")


def _add_signals(commands: Any) -> None:
    about = "count each dialogue's signs of trouble, with no ratings"
    command = add_command(commands, "signals", "_quality", about)
    options.add_file(command)
    _transcripts(command)
    _corpus(command)
    about = "write the table here, not to standard output"
    command.add_argument("--output", metavar="TABLE", type=Path, help=about)


def _add_sheet(commands: Any) -> None:
    about = "draw dialogues at random into a workbook, for a person to rate"
    command = add_command(commands, "sheet", "_quality", about)
    options.add_file(command)("--text", **columns("what to show, if not user and system"))
    _transcripts(command)
    _corpus(command)
    group = command.add_argument_group("sample")
    add = group.add_argument
    add("--size", **whole(1, 100, "dialogues in all (default: 100)"))
    add("--by", metavar="COL", help="groups that get equal parts (default: bot or model, if there)")
    about = "the worst rating and the best (default: 1 5)"
    add("--scale", metavar="N", nargs=2, type=int, default=(1, 5), help=about)
    options.add_seed(group)
    add("--output", metavar="XLSX", type=Path, help="a new file (default: NAME-ratings.xlsx, here)")


def _transcripts(command: Any, first: str | None = "user") -> None:
    add = command.add_argument_group(
        "transcripts, with a message in each row or entry"
    ).add_argument
    about = f"who opens an exchange (default: {first or 'as in training'})"
    add("--first", choices=["user", "system"], default=first, help=about)
    add("--messages", metavar="KEY", help="the list of a dialogue's messages, if it is not found")
    add("--speaker", metavar="COL", help="who speaks, likewise")
    add("--utterance", metavar="COL", help="what is said, likewise")
    for party in ("user", "system", "staff"):
        add(f"--{party}", **columns(f"the speakers who are the {party}") | {"metavar": "NAMES"})


def _rated_file(command: Any, target: str = "median") -> None:
    add = options.add_file(command)
    add("--rating", **columns("the rating, or a column for each rater (default: rating)"))
    add("--votes", **columns("or the number of raters who gave each rating, worst first"))
    add("--dialogue-rating", **columns("as --rating, for ratings of whole dialogues"))
    add("--rating-sheet", metavar="FILE", type=Path, help="or a sheet of those, filled in")
    add("--labels", **columns("the ratings from worst to best, if words") | {"metavar": "WORDS"})
    add("--judge", metavar="COL", help="an automatic judge's labels, to learn from as well")
    add("--weight", metavar="COL", help="how much each row counts in training")
    about = f"predict the raters' median, or the rating of one drawn at random (default: {target})"
    add("--target", choices=["median", "rater"], default=target, help=about)
    about = "the customers or tasks, if one has several dialogues (default: found, as user_id is)"
    add("--cluster", metavar="COL", help=about)
    about = "dialogues are independent"
    add("--no-cluster", **options.none_for("cluster", about))
    add("--text", **columns("columns of free text"))
    about = "a sentence encoder's folder, or its name on the hub, such as Xenova/all-MiniLM-L6-v2"
    add("--embedding", metavar="MODEL", help=about)
    add(
        "--features",
        **columns("the other columns to use (default: all; of transcripts, tools and handovers)"),
    )
    add("--ignore", **columns("columns to leave out, such as any that give the rating away"))
    add("--categorical", **columns("columns whose numbers are only labels"))
    _transcripts(command)
    _corpus(command)


def _corpus(command: Any) -> None:
    about = "FILE is in the layout of this public corpus"
    command.add_argument("--corpus", choices=["lego", "uss"], help=about)
