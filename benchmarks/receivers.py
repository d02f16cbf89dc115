"""The node and its peers as running storage SCPs, and DCMTK's storescu to send to them."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.peers import PACS_NODE, Orthanc, free_port, is_listening, program, started, wait_for

NO_DELAY = os.environ | {"TCP_NODELAY": "1"}


@contextmanager
def receiver(name: str, folder: Path) -> Iterator[int]:
    folder.mkdir(exist_ok=True)
    if name == "Orthanc":
        with Orthanc().running(folder, SyncStorageArea=True) as orthanc:
            yield orthanc.dicom_port
        return
    port = free_port()
    pynetdicom = [sys.executable, "-m", "pynetdicom", "storescp", "-q", "-ba", "127.0.0.1"]
    command = {
        "pacs-node": [*PACS_NODE, "serve", "--no-worker", "--data-dir", folder, "--port", port],
        "pynetdicom storescp": [*pynetdicom, "-od", folder, port],
        "DCMTK storescp": [program("storescp"), "-od", folder, port],
    }[name]
    with started(command, folder / "log", cwd=folder, env=NO_DELAY):
        wait_for(lambda: is_listening(port))
        yield port


def send(port: int, *folders: Path) -> None:
    """One sender for each folder, all at once. A refused association or image is an error."""
    command = [program("storescu"), "-R", "+sd", "+r", "-aec", "BRAINAI", "127.0.0.1", str(port)]
    senders = [subprocess.Popen([*command, folder], env=NO_DELAY) for folder in folders]
    if any([sender.wait() for sender in senders]):  # noqa: C419 (every one is waited for)
        raise RuntimeError("A sender was refused.")
