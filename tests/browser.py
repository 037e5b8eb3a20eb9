"""Pages in Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

# The page's own script has run by the time that it's loaded. `probe` is the body of a function of `page`.
FRAME = """<meta charset="utf-8"><script>function probe(page, view) { %s }</script>
<iframe style="border: 0; width: %dpx; height: 800px" %s srcdoc="%s"
 onload="document.body.textContent = JSON.stringify(probe(this.contentDocument, this.contentWindow))"></iframe>"""
LOOK = """
const finding = page.querySelector('.headlines li, .alarm, #ranking strong')?.getBoundingClientRect().bottom;
const height = page.documentElement.scrollHeight, first = page.querySelector('#summary')?.innerText;
page.querySelectorAll('details').forEach(one => one.open = true);
return {
  finding, height, first,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  broken: [...page.images].filter(image => !image.naturalWidth || !image.alt).length,
  images: page.images.length,
  intruders: page.querySelectorAll('script:not([type]), b, link, iframe').length - 1,
  fetched: view.performance.getEntriesByType('resource').length,
  text: page.body.innerText};"""


def chromium(folder, *arguments):
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "These tests need Chromium; `make test` installs it."
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [program, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def probed(path, probe, width=1200, scripts=True):
    sandbox = "" if scripts else 'sandbox="allow-same-origin"'
    (frame := path.with_name("probe.html")).write_text(FRAME % (probe, width, sandbox, html.escape(path.read_text())))
    dom = chromium(path.parent, "--dump-dom", frame.as_uri())
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def in_browser(path, width=1200, scripts=True):
    """With every section unfolded. What holds of every page is asserted here; the rest is returned."""
    seen = probed(path, LOOK, width, scripts)
    assert [seen[key] for key in ("overflow", "broken", "intruders", "fetched")] == [0, 0, 0, 0]
    assert not re.search(r"(?:src|href)=\"(?!data:|#)|url\(|@import", path.read_text())
    assert not re.search(r"\bnan\b|\bNone\b(?! of)|times as likely|significan|no effect", seen["text"])
    return seen
