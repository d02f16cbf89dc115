"""From the end of the quiet time until a PACS (DCMTK's storescp) has the report and key image of five series."""

import time
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import Dataset

from pacs_node.deliver.dimse import store
from pacs_node.settings import Destination, Settings
from tests.peers import free_port, node_process, wait_for

from .inputs import five_series, write_study
from .receivers import receiver, send
from .stock import Loader, StockPipeline, stock_loaders
from .stock_report import stock_objects
from .timing import compare, medians

ROUNDS = 5
QUIET_SECONDS = 6


def take_arrival(pacs: Path) -> float:
    """When the second of two objects came. Both are removed."""
    wait_for(lambda: len(list(pacs.glob("S[CR]*"))) >= 2)
    paths = list(pacs.glob("S[CR]*"))
    arrived = max(path.stat().st_mtime for path in paths)
    for path in paths:
        path.unlink()
    return arrived


def main() -> None:
    pipeline, port, numbers = StockPipeline(), free_port(), count()
    with TemporaryDirectory() as scratch, receiver("DCMTK storescp", Path(scratch, "pacs")) as pacs_port:
        folder, pacs = Path(scratch), Destination(name="pacs", aet="PACS", host="127.0.0.1", port=pacs_port)
        stored = write_study(five_series(), folder / "stored")

        def ours() -> float:
            patient = f"P{next(numbers)}"
            write_study(five_series(patient), folder / patient)
            send(port, folder / patient)
            (inbox,) = (folder / "data" / "inbox").iterdir()
            closes_at = inbox.stat().st_mtime + QUIET_SECONDS
            return take_arrival(folder / "pacs") - closes_at

        def stock(load: Loader) -> float:
            started = time.time()
            objects: list[Dataset] = stock_objects(stored[0], pipeline.strongest(stored, load))
            list(store(Settings(), pacs, objects, lambda: None))
            return take_arrival(folder / "pacs") - started

        flags = ("--port", port, "--data-dir", folder / "data", "--quiet-seconds", QUIET_SECONDS, "--device", "cpu")
        with node_process(folder / "log", "serve", *flags, "--send-to", f"PACS@127.0.0.1:{pacs_port}", cwd=folder):
            peers = stock_loaders()
            measures = {"pacs-node": ours} | {name: partial(stock, load) for name, load in peers.items()}
            compare("A study of five series", medians(measures, ROUNDS))
