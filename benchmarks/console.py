"""The console and ``pacs-node status`` with 50,000 studies on record."""

import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from pacs_node.analyze.process import AnalysisProcess
from pacs_node.console.users import Users
from pacs_node.settings import Settings
from tests import studies
from tests.bench import Bench
from tests.peers import PACS_NODE, free_port, node_process

from .commands import run, show
from .timing import timed

STUDIES = 50_000
PASSWORD = "only for this benchmark"


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        with AnalysisProcess(Settings()) as analysis:
            bench = Bench(folder / "data", analysis).receive(studies.tumor()).wait()
        record, spool = bench.record, bench.spool
        for number in range(STUDIES - 1):
            copy = record.model_copy(update={"key": f"{number:016x}", "last_image_at": record.last_image_at - number})
            spool.record_path(copy.key).write_text(copy.model_dump_json())
        Users(spool).set_password("reader", PASSWORD)
        (folder / "pacs-node.toml").write_text(f'data_dir = "data"\nport = {free_port()}\n[console]\nport = {port}\n')
        with node_process(folder / "log", "serve", cwd=folder), requests.Session() as browser:
            url = f"http://127.0.0.1:{port}"

            def get(path: str) -> float:
                return timed(lambda: browser.get(url + path).raise_for_status())

            def after_a_change() -> float:
                spool.write_record(record)
                return get("/")

            token = re.findall(r'name="csrf_token" value="(.*?)"', browser.get(f"{url}/login").text)[0]
            form = {"name": "reader", "password": PASSWORD, "csrf_token": token}
            if browser.post(f"{url}/login", form, allow_redirects=False).status_code != 302:
                raise RuntimeError("The login failed.")
            show("The list, first after a start", partial(get, "/"), rounds=1)
            show("The list, after a study has changed", after_a_change)
            for path in ("/", "/?verdict=tumor_suspected&page=500", f"/studies/{record.key}", "/metrics", "/health"):
                show(path, partial(get, path))
        show("pacs-node status", partial(run, *PACS_NODE, "status", "--data-dir", spool.root), rounds=1)
