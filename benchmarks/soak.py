"""Does the node lose or double a study while it is killed and its PACS is down, and does its memory stay flat?

A sender never repeats an image that was answered with success, so one that the node dropped stays missing.
Memory is measured in a second pass with no kills, as a restart would hide a leak.
"""

import json
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import psutil
from pydicom import uid
from pynetdicom import _config, build_context
from tqdm import tqdm

from monai_bundle.scripts.evaluation.perturbations import halve_resolution, mirror
from pacs_node.errors import PeerError
from pacs_node.report.wording import HEADLINES
from tests import studies
from tests.bench import is_idle, read_records, stored_in
from tests.peers import PACS_NODE, Pacs, connect, free_port, postgresql, started, wait_for

SENDERS = 8
CONTEXTS = [
    build_context(sop_class, uid.ExplicitVRLittleEndian) for sop_class in (uid.MRImageStorage, uid.CTImageStorage)
]
OUTAGE_CYCLE_SECONDS = 45


def make_study(number: int, folder: Path) -> list[Path]:
    """The sample heads at half resolution, each with noise of its own; some are cut short, and some are no MR."""
    kind, patient = number % 10, f"P{number}"
    volume = halve_resolution(studies.tumor_volume() if kind < 4 else studies.healthy_volume(6))
    volume = mirror(volume) if number % 20 < 10 else volume
    noise = np.random.default_rng(number).normal(1, 0.01, volume.pixels.shape)
    images = studies.series(replace(volume, pixels=volume.pixels * noise), patient)
    if kind == 9:
        images = studies.changed(images[:10], SOPClassUID=uid.CTImageStorage, Modality="CT")
    return studies.write(images[:16] if kind == 7 else images[:3] if kind == 8 else images, folder / patient)


def send(port: int, paths: list[Path]) -> None:
    left = list(paths)
    while left:
        with suppress(PeerError, RuntimeError), connect(port, CONTEXTS) as association:
            while left and association.send_c_store(left[0]).get("Status") == 0:
                left.pop(0)
        time.sleep(0.5 if left else 0)


class Run:
    """A node that is restarted when killed, and its PACS. On PostgreSQL a second worker runs beside it."""

    def __init__(self, folder: Path, stack: ExitStack, on_postgresql: bool = False) -> None:
        folder.mkdir()
        self.folder, self.stack, self.port, self.pacs = folder, stack, free_port(), Pacs().start()
        stack.callback(self.pacs.stop)
        url = stack.enter_context(postgresql()) if on_postgresql else None
        (folder / "pacs-node.toml").write_text(
            (f'database_url = "{url}"\n' if url else "")
            + f'port = {self.port}\ndata_dir = "data"\nquiet_seconds = 5\ndestinations = ["{self.pacs.address}"]\n'
            "[delivery]\nlongest_retry_seconds = 20\ntimeout_seconds = 10\n"
        )
        self.store = stored_in(folder / "data", database_url=url)
        if url:
            stack.enter_context(started([*PACS_NODE, "worker"], folder / "log", cwd=folder))
        self.start()

    def start(self) -> None:
        self.node = self.stack.enter_context(started([*PACS_NODE, "serve"], self.folder / "log", cwd=self.folder))

    def processes(self) -> list[psutil.Process]:
        node = psutil.Process(self.node.pid)
        return [node, *node.children()]

    def send_all(self, files: list[list[Path]], pause_seconds: float = 0) -> None:
        with ThreadPoolExecutor(SENDERS) as senders:
            sent = senders.map(lambda paths: (send(self.port, paths), time.sleep(pause_seconds)), files)
            list(tqdm(sent, "Sending", len(files), unit="study", disable=None))

    def drain(self) -> None:
        wait_for(lambda: time.sleep(1) or is_idle(self.store), 1800)

    def kill_at_random(self, kills: int, mean_seconds: float, chance: random.Random) -> None:
        for _ in range(kills):
            time.sleep(chance.uniform(0, 2 * mean_seconds))
            children = [child for child in self.processes()[1:] if "spawn_main" in " ".join(child.cmdline())]
            if children and chance.random() < 0.3:
                children[0].kill()
            else:
                self.node.kill()
                self.node.wait()
                self.start()

    def interrupt_pacs(self, done: threading.Event) -> None:
        while not done.wait(OUTAGE_CYCLE_SECONDS * 2 / 3):
            self.pacs.stop()
            done.wait(OUTAGE_CYCLE_SECONDS / 3)
            self.pacs.start()


def count_faults(run: Run, files: list[list[Path]], expected: dict[str, dict]) -> dict[str, int]:
    records = {record.study_uid: record for record in read_records(run.store)}
    at_pacs: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    for report, headline in zip(run.pacs.reports, run.pacs.headlines, strict=True):
        at_pacs[report.StudyInstanceUID][report.SOPInstanceUID] = report.SeriesNumber, headline
    faults = dict.fromkeys(("lost", "duplicated", "quarantined", "verdicts_unlike_analyze"), 0)
    for study_uid, line in expected.items():
        record, reports = records.get(study_uid), sorted(at_pacs[study_uid].values())
        images = len(list(Path(line["path"]).iterdir()))
        if not record or record.images != images or not (reports or record.state == "out_of_scope"):
            faults["lost"] += 1
            continue
        signatures = [report.signature for report in record.reports]
        repeated = any(earlier == later for earlier, later in zip(signatures, signatures[1:], strict=False))
        faults["duplicated"] += repeated or len({number for number, _ in reports}) < len(reports)
        faults["quarantined"] += record.quarantined
        current = reports[-1][1] if reports else HEADLINES[record.verdict]
        faults["verdicts_unlike_analyze"] += current != HEADLINES[line["verdict"]]
    faults["lost"] += len(files) - len(expected)
    return faults


@click.command()
@click.option("--studies", "count", default=500, show_default=True)
@click.option("--kills", default=50, show_default=True)
@click.option("--seconds-between-kills", default=10.0, show_default=True)
@click.option("--seed", default=0)
@click.option(
    "--postgresql", "on_postgresql", is_flag=True, help="Run two workers on PostgreSQL, and skip the second pass."
)
def main(count: int, kills: int, seconds_between_kills: float, seed: int, on_postgresql: bool) -> None:
    _config.STORE_SEND_CHUNKED_DATASET = True
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = [make_study(number, folder / "in") for number in tqdm(range(count), "Making studies", disable=None)]
        lines = subprocess.check_output([*PACS_NODE, "analyze", folder / "in", "--json"], cwd=folder).splitlines()
        expected = {line["study_uid"]: line for line in map(json.loads, lines)}

        with ExitStack() as stack, ThreadPoolExecutor(2) as troubles:
            run, done = Run(folder / "kills", stack, on_postgresql), threading.Event()
            stack.callback(done.set)
            killing = troubles.submit(run.kill_at_random, kills, seconds_between_kills, random.Random(seed))
            troubles.submit(run.interrupt_pacs, done)
            try:
                run.send_all(files, pause_seconds=SENDERS * kills * seconds_between_kills / count)
                killing.result()
                run.drain()
            finally:
                done.set()
            faults = count_faults(run, files, expected)
            further = sum(len(record.reports) > 1 for record in read_records(run.store))
        print(
            json.dumps({"studies": count, "kills": kills, **faults, "reported_partway_then_corrected": further}),
            flush=True,
        )
        if on_postgresql:
            sys.exit(any(faults.values()))

        memory_mb = []
        with ExitStack() as stack:
            run = Run(folder / "memory", stack)
            for part in (files[: count // 10], files[count // 10 :]):
                run.send_all(part)
                run.drain()
                memory_mb.append([process.memory_info().rss >> 20 for process in run.processes()])
        growth = sum(memory_mb[1]) / sum(memory_mb[0]) - 1
        print(
            json.dumps(
                {"memory_mb_after_a_tenth": memory_mb[0], "at_the_end": memory_mb[1], "growth": round(growth, 3)}
            )
        )
    sys.exit(any(faults.values()) or growth > 0.1)


if __name__ == "__main__":
    main()
