"""Sphinx's settings: `sphinx-build docs site` builds the pages and the API reference."""

import re

import dialstat

project, release = "dialstat", dialstat.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = exclude_patterns = ["templates"]
default_role = "literal"
smartquotes = False  # they would curl the quotes of options such as "robust"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autosummary_ignore_module_all = False
autodoc_typehints = "none"  # the docstrings give the types
autodoc_preserve_defaults = True
autodoc_default_options = {
    "members": True,
    "inherited-members": True,
}
numpydoc_show_class_members = False

html_theme, html_title = "furo", f"dialstat {release}"
html_show_copyright = False


def link_to_the_changelog(text):
    """The pages link to the file, as GitHub needs. The site has it as a page of its own."""
    text[0] = re.sub(r"\]\((\.\./)?CHANGELOG\.md", "](changelog.md", text[0])


def is_not_ours(app, what, name, member, skip, options):
    """Leave out what classes inherit from scikit-learn and Python."""
    origin = getattr(getattr(member, "__objclass__", member), "__module__", None) or ""
    return skip or origin.startswith(("sklearn", "builtins")) or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", is_not_ours)
    app.connect("source-read", lambda app, page, text: link_to_the_changelog(text))
    app.connect("include-read", lambda app, path, page, text: link_to_the_changelog(text))
