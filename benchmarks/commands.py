"""The time of everything else that users call, each from a cold process."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_bundle.interface import SHIPPED
from tests import studies
from tests.peers import PACS_NODE, free_port, program, started, wait_for

from .timing import medians, timed

MANY = 200


def show(name: str, measure: Callable[[], float], rounds: int = 3) -> None:
    print(f"{name}: {medians({name: measure}, rounds)[name]:.2f} s", flush=True)


def run(*command: object) -> float:
    return timed(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True))


def first_echo(folder: Path) -> float:
    port, start = free_port(), time.perf_counter()
    with started([*PACS_NODE, "serve", "--port", port, "--data-dir", folder / "data"], folder / "log", cwd=folder):
        echo = [program("echoscu"), "-aec", "BRAINAI", "127.0.0.1", str(port)]
        wait_for(lambda: subprocess.run(echo, capture_output=True).returncode == 0)
        return time.perf_counter() - start


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(MANY):
            studies.write(studies.tumor(f"P{number}"), folder / "many" / str(number))
        show("pacs-node --help", partial(run, *PACS_NODE, "--help"))
        show("pacs-node serve, until the first C-ECHO", partial(first_echo, folder))
        show("pacs-node demo", partial(run, *PACS_NODE, "demo"))
        analyze = (*PACS_NODE, "analyze", "--out", folder / "reports")
        config = SHIPPED / "configs" / "inference.yaml"
        bundle = (sys.executable, "-m", "monai.bundle", "run", "--config_file", config, "--output_dir", folder / "out")
        for name, command in (("pacs-node analyze --out", analyze), ("The bundle CLI", (*bundle, "--dataset_dir"))):
            show(f"{name}, one study of 25 slices", partial(run, *command, folder / "many" / "0"))
            show(f"{name}, {MANY} of them", partial(run, *command, folder / "many"), rounds=1)
