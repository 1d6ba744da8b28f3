"""Read a report page as a browser would."""

import shutil
import subprocess
from html.parser import HTMLParser

MARKUP = '</dd></table><script>document.title="run"</script><img src=x onerror=alert(1)> {{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.parts = set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.parts.append(data)


def as_written_and_as_shown(path):
    """The second is what Chromium makes of it, where that is installed."""
    pages = [Page(path.read_text(encoding="utf-8"))]
    if browser := shutil.which("chromium"):
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        profile = f"--user-data-dir={path.parent}/profile"
        found = subprocess.run([browser, *flags, profile, path], capture_output=True, check=True)
        pages.append(Page(found.stdout.decode()))
    return pages
