"""The console and ``pacs-node status`` with 50,000 studies on record."""

import re
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
from click.testing import CliRunner
from sqlalchemy import insert, select, update

from pacs_node.analyze.process import AnalysisProcess
from pacs_node.cli.main import commands
from pacs_node.console.users import Users
from pacs_node.database.store import Store
from pacs_node.database.tables import Delivery, Report, Study
from pacs_node.settings import Settings
from tests import studies
from tests.bench import Bench
from tests.peers import PACS_NODE, free_port, node_process

from .commands import run, show
from .timing import timed

STUDIES = 50_000
PASSWORD = "only for this benchmark"


def fill(store: Store) -> None:
    """Copy the one study, each time with a delivered report. One in ten is suspected."""
    with store.writing("all") as session:
        study, report = (dict(session.execute(select(table.__table__)).mappings().one()) for table in (Study, Report))
        numbers = range(2, STUDIES + 1)
        negative = {"verdict": "no_tumor_detected", "urgency": 0}
        copies = (study | {"key": f"{n:016x}", "last_image_at": time.time() - n, "state": "delivered"} for n in numbers)
        session.execute(insert(Study), [one | negative if n % 10 else one for n, one in enumerate(copies)])
        session.execute(insert(Report), [report | {"id": n, "study_key": f"{n:016x}"} for n in numbers])
        delivered = {"destination": "pacs", "state": "delivered", "queued_at": time.time(), "delivered_at": time.time()}
        session.execute(insert(Delivery), [delivered | {"report_id": n} for n in numbers])


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        with AnalysisProcess(Settings()) as analysis:
            bench = Bench(folder / "data", analysis).receive(studies.tumor()).wait()
        record, spool = bench.record, bench.spool
        fill(bench.store)
        Users(bench.store).set_password("reader", PASSWORD)
        (folder / "pacs-node.toml").write_text(f'data_dir = "data"\nport = {free_port()}\n[console]\nport = {port}\n')
        with node_process(folder / "log", "serve", cwd=folder), requests.Session() as browser:
            url = f"http://127.0.0.1:{port}"

            def get(path: str) -> float:
                return timed(lambda: browser.get(url + path).raise_for_status())

            def after_a_change() -> float:
                with bench.store.writing(record.key) as session:
                    session.execute(update(Study).where(Study.key == record.key).values(last_image_at=time.time()))
                return get("/")

            token = re.findall(r'name="csrf_token" value="(.*?)"', browser.get(f"{url}/login").text)[0]
            form = {"name": "reader", "password": PASSWORD, "csrf_token": token}
            if browser.post(f"{url}/login", form, allow_redirects=False).status_code != 302:
                raise RuntimeError("The login failed.")
            show("The list, first after a start", partial(get, "/"), rounds=1)
            show("The list, after a study has changed", after_a_change)
            for path in (
                "/",
                "/?verdict=no_tumor_detected&page=500",
                "/?state=receiving",
                f"/studies/{record.key}",
                "/metrics",
                "/health",
            ):
                show(path, partial(get, path))
        arguments = ["status", "--data-dir", str(spool.root)]
        show(
            "pacs-node status, in a running Python",
            partial(timed, lambda: CliRunner().invoke(commands, arguments, catch_exceptions=False)),
        )
        show("pacs-node status, from a cold process", partial(run, *PACS_NODE, *arguments))
