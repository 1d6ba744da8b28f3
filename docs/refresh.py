"""Run the manual's examples, and rewrite the outputs and pictures that its pages show.

    python docs/refresh.py [PAGE ...]

A `text` block that directly follows a `python` or `sh` block gets what that block printed. A
picture in docs/images gets the file of its name that the page's code wrote, or else Chromium's
screenshot of the HTML page of that name.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib import pyplot

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
FENCED = r"((?:(?!```).*\n)*)```\n"
EXAMPLE = re.compile(rf"^(```(python|sh)\n{FENCED})(?:\n```text\n{FENCED})?", re.MULTILINE)


def run(page, names):
    """Run a page's blocks in order in the working folder. Return its text with fresh outputs.

    The Python blocks keep their variables in `names`.
    """
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    def example(match):
        block, language, code, shown = match.groups()
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, str(page), "exec"), names)
            output = printed.getvalue()
        else:
            command = ["bash", "-eo", "pipefail", "-c", code]
            output = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
        output = re.sub(r" +$", "", output, flags=re.MULTILINE)
        return block if shown is None else f"{block}\n```text\n{output}```\n"

    matplotlib.use("agg")
    with pd.option_context("display.width", 120, "display.max_columns", 20):
        text = EXAMPLE.sub(example, page.read_text(encoding="utf-8"))
    pyplot.close("all")
    return text


def refresh(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = run(page, {})
        for name in re.findall(r"\]\(images/(.+?\.png)\)", text):
            if (html := Path(name).with_suffix(".html")).exists():
                options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--log-level=3"]
                picture = ["--window-size=1000,1250", f"--screenshot={name}"]
                subprocess.run(["chromium", *options, *picture, html], check=True)
            if Path(name).exists():
                shutil.copy(name, DOCS / "images")
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
