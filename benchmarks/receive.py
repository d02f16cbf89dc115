"""Images a second from DCMTK's storescu into the node and into its peers, in turns, on loopback.

The node and Orthanc sync each image before they answer. The two storescp programs do not, so DCMTK's is the ceiling.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from pydicom import Dataset

from monai_bundle.scripts.volumes.volume import regular_volume
from tests import studies
from tests.peers import PACS_NODE, Orthanc, free_port, is_listening, program, started, wait_for

ROUNDS = 3
NO_DELAY = os.environ | {"TCP_NODELAY": "1"}
RECEIVERS = ("pacs-node", "pynetdicom storescp", "Orthanc", "DCMTK storescp")


def images(side: int, count: int) -> list[Dataset]:
    pixels = np.random.default_rng(0).integers(0, 4096, (count, side, side))
    return studies.series(regular_volume(pixels, (1, 1, 1)))


@contextmanager
def receiver(name: str, folder: Path) -> Iterator[int]:
    if name == "Orthanc":
        with Orthanc().running(folder, SyncStorageArea=True) as orthanc:
            yield orthanc.dicom_port
        return
    port = free_port()
    command = {
        "pacs-node": [*PACS_NODE, "serve", "--no-worker", "--data-dir", folder, "--port", port],
        "pynetdicom storescp": [
            sys.executable,
            "-m",
            "pynetdicom",
            "storescp",
            "-q",
            "-ba",
            "127.0.0.1",
            "-od",
            folder,
            port,
        ],
        "DCMTK storescp": [program("storescp"), "-od", folder, port],
    }[name]
    with started(command, folder / "log", cwd=folder, env=NO_DELAY):
        wait_for(lambda: is_listening(port))
        yield port


def seconds_to_store(name: str, source: Path) -> float:
    with receiver(name, Path(mkdtemp(dir=source.parent))) as port:
        os.sync()
        start = time.perf_counter()
        command = [program("storescu"), "-R", "+sd", "-aec", "BRAINAI", "127.0.0.1", str(port), source]
        subprocess.run(command, check=True, env=NO_DELAY)
        return time.perf_counter() - start


def main() -> None:
    for case, objects in (
        ("500 images of 256x256", images(256, 500)),
        ("300 images of 512x512", images(512, 300)),
        ("one multi-frame of 80 MB", [studies.enhanced(images(512, 160))]),
    ):
        with TemporaryDirectory() as folder:
            source = studies.write(objects, Path(folder, "in"))[0].parent
            rounds = [[seconds_to_store(name, source) for name in RECEIVERS] for _ in range(ROUNDS)]
        seconds = [median(column) for column in zip(*rounds, strict=True)]
        print(case)
        for name, taken in zip(RECEIVERS, seconds, strict=True):
            print(
                f"  {name}: {len(objects) / taken:.1f} objects a second; the node is {taken / seconds[0]:.1f}x as fast"
            )


if __name__ == "__main__":
    main()
