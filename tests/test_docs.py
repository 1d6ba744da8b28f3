"""Run every example: each page's `python` and `sh` blocks in order, and the docstrings'."""

import doctest
import importlib
import os
import pkgutil
import re

import numpy as np
import pandas as pd
import pytest
import refresh

import dialstat

MODULES = [found.name for found in pkgutil.walk_packages(dialstat.__path__, "dialstat.")]
# What the pages' words say of their examples' results.
CLAIMS = {
    "README.md": ["model.rollout().certified"],
    "tutorial-policy.md": [
        "set(model.policy.action) == {'wait'} and set(textbook.policy.action) == {'remind'}",
        "0 < gain.low < world.value(model) - world.value() < gain.high",
        "diagnosis.gains['robust'].estimate < 0 < diagnosis.gains['crossfit'].low",
    ],
    "tutorial-rollout.md": [
        "step.certified and not model.gain().exact and 'uses of' in model.rule",
        "result.difference('rule').low > 0 and not second.rollout().certified",
    ],
    "tutorial-quality.md": ["not result.unproven", "comparison.difference('new', 'old').low > 0"],
    "tutorial-hmm.md": [
        "(found == trouble).mean() > 0.9",
        "0 < effects.low['0 → 1', 'hold'] < 0.3 < effects.high['0 → 1', 'hold']",
        "effects.low['0 → 1', 'prompt=terse'] < 0 < effects.high['0 → 1', 'prompt=terse']",
    ],
    "real-log.md": ["set(model.policy.action) == {'small'} and model.gain(rng=0).low > 0"],
    "tutorial-ab.md": [
        "0 < mdp.ab_test(log, 'old').difference('new').low < 0.05 < found.high",
        "result.difference('new', metric='seconds').low > 0 and found.low > 0",
    ],
}


@pytest.mark.parametrize("page", refresh.PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    if 'environ["DIALSTAT_DATA"]' in text and not os.environ.get("DIALSTAT_DATA"):
        pytest.skip("DIALSTAT_DATA does not name a folder of public corpora")
    monkeypatch.chdir(tmp_path)
    refresh.run(page, names := {})
    for claim in CLAIMS.get(page.name, []):
        assert eval(claim, names), claim
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.S))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_docstrings():
    modules = [importlib.import_module(name) for name in MODULES if "__main__" not in name]
    results = [doctest.testmod(module, extraglobs={"np": np, "pd": pd}) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


def test_a_page_gets_what_its_blocks_print(tmp_path):
    page = "```python\nx = 2\n```\n\n```python\nprint(x)\n```\n\n```text\n{}```\n"
    page += "\n```sh\necho 3\n```\n\n```text\n{}```\n\n```text\nkept\n```\n"
    (tmp_path / "page.md").write_text(page.format("stale\n", ""))
    assert refresh.run(tmp_path / "page.md", {}) == page.format("2\n", "3\n")
