"""Opening a page in Chromium, with no network."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --hide-scrollbars --dump-dom"""


def program(name):
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"needs {name}")
    return name


def in_browser(page, expression, width=1280):
    """The value of a JavaScript expression once the page has loaded."""
    probe = f"<script>onload = () => document.title = JSON.stringify({expression})</script>"
    (probed := Path("probed.html").absolute()).write_text(Path(page).read_text() + probe)
    flags = [*_FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--window-size={width},900"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags += [f"--user-data-dir={Path('profile').absolute()}"]
    command = [program("chromium"), *flags, probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
