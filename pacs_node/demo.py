"""``pacs-node demo``: a scanner, the node and a PACS, all on loopback."""

import logging
import queue
import socket
import textwrap
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import pydicom
from PIL import Image
from pydicom import Dataset
from pynetdicom import AE, StoragePresentationContexts, build_context, evt
from tqdm import tqdm

from .errors import UserError
from .network.association import associate
from .node import running
from .report.objects import encode
from .settings import Destination, Settings

WAIT_SECONDS = 300
PACKAGE = Path(__file__).parent
SAMPLES = next(path for path in (PACKAGE / "sample_dicom", PACKAGE.parent / "sample_dicom") if path.is_dir())


def run_demo(out: Path | None) -> None:
    """Push each sample study through a node, print its report, and keep its objects in ``out``."""
    logging.getLogger("pacs_node").setLevel(logging.WARNING)
    arrivals: queue.Queue[list[Dataset]] = queue.Queue()
    pacs = _stand_in_pacs(arrivals)
    studies = sorted({path.parent for path in SAMPLES.glob("*/*.dcm")})
    try:
        with TemporaryDirectory(prefix="pacs-node-demo-") as folder:
            # Not Settings(...), which would take a real node's destinations from the environment.
            settings = Settings.model_construct(
                port=free_port(),
                data_dir=Path(folder),
                quiet_seconds=1,
                destinations=(Destination(name="demo", aet="DEMOPACS", host="127.0.0.1", port=pacs.server_address[1]),),
            )
            click.echo("Starting a node and a stand-in PACS on loopback.")
            with running(settings):
                for study in studies:
                    _push(settings, study)
                    _show(arrivals.get(timeout=WAIT_SECONDS), out and out / study.name)
    except queue.Empty:
        raise UserError(f"No report came within {WAIT_SECONDS} s.") from None
    finally:
        pacs.shutdown()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _stand_in_pacs(arrivals: queue.Queue[list[Dataset]]) -> Any:
    """It passes on the objects of each association when that ends."""
    stored: list[Dataset] = []

    def store(event: evt.Event) -> int:
        event.dataset.file_meta = event.file_meta
        stored.append(event.dataset)
        return 0

    def release(_: evt.Event) -> None:
        arrivals.put(stored.copy())
        stored.clear()

    handlers: list[Any] = [(evt.EVT_C_STORE, store), (evt.EVT_RELEASED, release)]
    return AE("DEMOPACS").start_server(
        ("127.0.0.1", 0), False, evt_handlers=handlers, contexts=StoragePresentationContexts
    )


def _push(settings: Settings, study: Path) -> None:
    images = [pydicom.dcmread(path) for path in sorted(study.glob("*.dcm"))]
    context = build_context(images[0].SOPClassUID, images[0].file_meta.TransferSyntaxUID)
    node = Destination(name="node", aet=settings.aet, host="127.0.0.1", port=settings.port)
    click.echo(f"\nSending the {len(images)} images of {study.name}.")
    with associate(settings, node, [context]) as association:
        for image in tqdm(images, unit="image", disable=None, leave=False):
            if (status := association.send_c_store(image)).get("Status") != 0:
                raise UserError(f"The node refused an image: {status.get('ErrorComment')}.")


def _show(objects: list[Dataset], out: Path | None) -> None:
    report = objects[0]
    click.secho(f"The PACS got {len(objects)} object(s) for {report.PatientID}: {report.SeriesDescription}", bold=True)
    for line in _texts(report.ContentSequence[-1]):
        click.echo(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    "))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for dataset in objects:
            path = out / f"{dataset.Modality}-{dataset.InstanceNumber}.dcm"
            path.write_bytes(encode(dataset))
            if "PixelData" in dataset:
                Image.fromarray(dataset.pixel_array).save(path.with_suffix(".png"))
        click.echo(f"  Saved in {out}")


def _texts(container: Dataset) -> Iterator[str]:
    return (item.TextValue for item in container.ContentSequence if item.ValueType == "TEXT")
