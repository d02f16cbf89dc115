"""Objects a second from DCMTK's storescu. The node and Orthanc sync each one, and the two storescp do not."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import studies
from tests.bench import read_records, stored_in
from tests.peers import free_port, node_process, wait_for

from .inputs import noise
from .receivers import receiver, send
from .timing import compare, medians, timed

ROUNDS, SENDERS = 5, 8
RECEIVERS = ("pacs-node", "pynetdicom storescp", "Orthanc", "DCMTK storescp")


def seconds_to_store(name: str, *sources: Path) -> float:
    with TemporaryDirectory() as folder, receiver(name, Path(folder)) as port:
        os.sync()
        return timed(lambda: send(port, *sources))


def seconds_while_analyzing(backlog: Path, *sources: Path) -> float:
    with TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        flags = ("--port", port, "--data-dir", folder, "--quiet-seconds", 600)
        with node_process(folder / "log", "serve", *flags, cwd=folder):
            send(port, backlog)
            os.sync()
            store = stored_in(folder)
            wait_for(lambda: read_records(store))
            seconds = timed(lambda: send(port, *sources))
            if len(read_records(store)) >= len(os.listdir(backlog)):
                raise RuntimeError("The analysis ran out of work.")
            return seconds


def main() -> None:
    for case, objects in (
        ("500 images of 256x256", noise(256, 500)),
        ("300 images of 512x512", noise(512, 300)),
        ("One multi-frame of 80 MB", [studies.enhanced(noise(512, 160))]),
    ):
        with TemporaryDirectory() as folder:
            studies.write(objects, Path(folder))
            measures = {name: partial(seconds_to_store, name, Path(folder)) for name in RECEIVERS}
            compare(case, medians(measures, ROUNDS), len(objects))
    with TemporaryDirectory() as folder:
        backlog = Path(folder, "backlog")
        for number in range(60):
            studies.write(studies.tumor(f"Backlog{number}"), backlog / str(number))
        for side, count in ((256, 150), (512, 75)):
            sources = [
                studies.write(noise(side, count, f"P{n}"), Path(folder, f"{side}-{n}"))[0].parent
                for n in range(SENDERS)
            ]
            measures = {
                "pacs-node, analyzing": partial(seconds_while_analyzing, backlog, *sources),
                "Orthanc, idle otherwise": partial(seconds_to_store, "Orthanc", *sources),
            }
            compare(f"{SENDERS} senders of {count} images of {side}x{side}", medians(measures, 3), SENDERS * count)
