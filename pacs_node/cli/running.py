"""Commands that run a node."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import NODE, with_settings

if TYPE_CHECKING:
    from ..settings import Settings


@click.command()
@with_settings(*NODE)
@click.option("--no-worker", is_flag=True, help="Only receive, and leave the rest to 'pacs-node worker'.")
def serve(settings: "Settings", no_worker: bool) -> None:
    """Receive studies, analyze them and send reports."""
    from .. import node

    node.serve(settings, work=not no_worker)


@click.command()
@with_settings(*(name for name in NODE if name != "port"))
def worker(settings: "Settings") -> None:
    """Analyze and deliver from a shared data directory, with no port."""
    from .. import node

    node.serve(settings, receive=False)


@click.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Keep the reports in this folder.")
def demo(out: Path | None) -> None:
    """Push the sample studies through a node to a stand-in PACS, on loopback."""
    from ..demo import run_demo

    run_demo(out)
