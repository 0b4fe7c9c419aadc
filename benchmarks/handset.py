"""The handset page in headless Chromium: what the first list downloads, and how soon a tap shows."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.workbench import Rows, Workbench
from server_train.registry.app import NO_PAGE, PAGE
from server_train.registry.publishing import publish
from server_train.registry.server import serving


def taps(bench: Workbench) -> Rows:
    if not PAGE.exists():
        yield "skipped", {"because": NO_PAGE}
        return
    name = bench.real("yelp")[0]
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(publish(bench.bundle(name), Path(scratch, "repo"))[0]) as url,
    ):
        yield name, json.loads(subprocess.check_output(["node", PAGE.parent / "test/taps.mjs", url]))
