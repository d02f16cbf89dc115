"""Time and peak memory of a running node for a small and a large study, and for a small and a large object."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from pydicom import Dataset

from tests import studies
from tests.peers import Pacs, free_port, node_process, wait_for

from .receivers import send

QUIET_SECONDS = 1


def peak_mb(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def measure(name: str, images: list[Dataset], wait_for_report: bool) -> None:
    """Each case gets a fresh node. The clock runs from the first image until the PACS has the report."""
    port, pacs = free_port(), Pacs().start()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        studies.write(images, folder / "in")
        flags = (
            "--port",
            port,
            "--data-dir",
            folder / "data",
            "--quiet-seconds",
            QUIET_SECONDS,
            "--send-to",
            pacs.address,
        )
        with node_process(folder / "log", "serve", *flags, cwd=folder) as node:
            start = time.perf_counter()
            send(port, folder / "in")
            line = f"{name}: received in {time.perf_counter() - start:.1f} s"
            if wait_for_report:
                headline = wait_for(lambda: pacs.headlines, 900)[0]
                line += f", '{headline}' after {time.perf_counter() - start - QUIET_SECONDS:.1f} s less the quiet time"
            receiver = psutil.Process(node.pid)
            line += f"; peak {peak_mb(receiver)} MB in the receiver"
            print(line + (f", {max(map(peak_mb, receiver.children()))} MB in the analysis" if wait_for_report else ""))
    pacs.stop()


def main() -> None:
    for count in (300, 3000):
        images = [image for number in range(count // 25) for image in studies.tumor(description=f"T1 {number}")]
        measure(f"{count} images of 256x256", images, wait_for_report=True)
    for size_mb in (10, 1000):
        image = studies.changed(studies.tumor()[:1], PixelData=bytes(size_mb << 20))
        measure(f"One object of {size_mb} MB", image, wait_for_report=False)
