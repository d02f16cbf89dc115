"""Scanners, PACS and nodes for tests, all on loopback."""

import getpass
import glob
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import requests
from pynetdicom import AE, StoragePresentationContexts, build_context, evt
from tenacity import retry, retry_if_exception_type, retry_if_result, stop_after_delay, wait_fixed

from pacs_node.demo import free_port
from pacs_node.network.association import associate
from pacs_node.settings import Destination, Settings

PACS_NODE = [sys.executable, "-m", "pacs_node"]
PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])


def program(name):
    """An outside program. Without it the test skips, except in CI. pynetdicom's scripts share DCMTK's names."""
    folders = [folder for folder in PATH.split(os.pathsep) if not os.path.exists(os.path.join(folder, "pacs-node"))]
    return required(shutil.which(name, path=os.pathsep.join(folders)), f"{name} is not installed")


def required(found, reason):
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(reason)
    return found


def wait_for(condition, seconds=90):
    again = retry_if_result(lambda result: not result) | retry_if_exception_type(OSError)
    return retry(retry=again, stop=stop_after_delay(seconds), wait=wait_fixed(0.05))(lambda: condition())()


def is_listening(port):
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


def connect(port, contexts, calling="SCANNER", called="BRAINAI"):
    return associate(Settings(aet=calling), Destination(name="node", aet=called, host="127.0.0.1", port=port), contexts)


def contexts_for(images):
    return [build_context(*pair) for pair in {(i.SOPClassUID, i.file_meta.TransferSyntaxUID) for i in images}]


def push(port, images, **titles):
    """Send on one association, and return the statuses."""
    with connect(port, contexts_for(images), **titles) as association:
        return [association.send_c_store(image).get("Status") for image in images]


class Pacs:
    """A storage SCP that can be stopped, and told how to answer."""

    def __init__(self):
        self.port, self.received, self.server = free_port(), [], None
        self.answer = lambda dataset: 0
        self.address = f"PACS@127.0.0.1:{self.port}"
        self.destination = {"name": "pacs", "aet": "PACS", "host": "127.0.0.1", "port": self.port}

    def start(self, refused=()):
        contexts = [build_context("1.2.840.10008.1.1")] + [
            c for c in StoragePresentationContexts if c.abstract_syntax not in refused
        ]
        self.server = AE("PACS").start_server(
            ("127.0.0.1", self.port), False, evt_handlers=[(evt.EVT_C_STORE, self._store)], contexts=contexts
        )
        return self

    def stop(self):
        if self.server:
            self.server.ae.shutdown()
        self.server = None

    def _store(self, event):
        event.dataset.file_meta = event.file_meta
        status = self.answer(event.dataset)
        if status in (0, 0xB000):
            self.received.append(event.dataset)
        return status

    @property
    def reports(self):
        return [dataset for dataset in self.received if dataset.Modality == "SR"]

    @property
    def headlines(self):
        return [report.SeriesDescription.removeprefix("AI research: ") for report in self.reports]


def run_cli(*arguments, **options):
    return subprocess.run([*PACS_NODE, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


@contextmanager
def started(command, log, **options):
    with (
        log.open("ab") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def node_process(log, *arguments, ready="Ready to analyze", launcher=PACS_NODE, **options):
    seen = log.read_text().count(ready) if log.exists() else 0
    with started([*launcher, *arguments], log, **options) as process:
        wait_for(lambda: log.read_text().count(ready) > seen or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process


class Orthanc:
    def __init__(self):
        self.dicom_port, self.http_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.address = f"ORTHANC@127.0.0.1:{self.dicom_port}"

    @contextmanager
    def running(self, folder, **settings):
        plugin = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"
        required(os.path.exists(plugin), "Orthanc's DICOMweb plugin is not installed")
        defaults = {
            "StorageDirectory": str(folder / "orthanc"),
            "IndexDirectory": str(folder / "orthanc"),
            "DicomPort": self.dicom_port,
            "HttpPort": self.http_port,
            "SyncStorageArea": False,
            "Plugins": [plugin],
        }
        (folder / "orthanc.json").write_text(json.dumps(defaults | settings))
        with started(
            [program("Orthanc"), folder / "orthanc.json"], folder / "orthanc.log", env=os.environ | {"TCP_NODELAY": "1"}
        ):
            wait_for(lambda: is_listening(self.http_port) and is_listening(self.dicom_port))
            yield self

    def get(self, path):
        return requests.get(f"{self.url}/{path}", timeout=30).json()

    def upload(self, content):
        requests.post(f"{self.url}/instances", content, timeout=30).raise_for_status()

    def series(self, modality):
        return [series for series in self.get("series?expand") if series["MainDicomTags"]["Modality"] == modality]


@contextmanager
def postgresql():
    """The URL of an empty database."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    programs, port = Path(required(found, "PostgreSQL is not installed")).parent, free_port()
    user = "postgres" if getpass.getuser() == "root" else None  # it refuses to run as root
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *arguments):
            subprocess.run(
                [programs / name, "-D", f"{folder}/db", *arguments],
                user=user,
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        run("initdb", "--auth=trust", "--username=node", "--no-sync")
        run("pg_ctl", "-o", f"-p {port} -k {folder} -h 127.0.0.1", "-l", f"{folder}/log", "start")
        try:
            yield f"postgresql://node@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
