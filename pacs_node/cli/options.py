"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]
OPTIONS: dict[str, Callable[[Command], Command]] = {
    "config": click.option(
        "--config", type=click.Path(path_type=Path), help="Settings file.  [default: pacs-node.toml]"
    ),
    "port": click.option("--port", type=int, help="DICOM port.  [default: 11112]"),
    "aet": click.option("--aet", help="This node's AE title.  [default: BRAINAI]"),
    "data_dir": click.option("--data-dir", type=click.Path(path_type=Path), help="Where images and reports are kept."),
    "destinations": click.option(
        "--send-to",
        "destinations",
        multiple=True,
        metavar="AET@HOST:PORT",
        help="A destination for reports. Repeatable.",
    ),
    "quiet_seconds": click.option(
        "--quiet-seconds", type=float, help="Silence after which a study closes.  [default: 600]"
    ),
    "bundle": click.option("--bundle", type=click.Path(path_type=Path), help="A retrained bundle's folder."),
    "device": click.option("--device", help="auto, cpu, cuda or cuda:N.  [default: auto]"),
}
NODE = tuple(name for name in OPTIONS if name != "config")


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command --config and the named flags, and pass it the settings that result as its first argument."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            from ..settings_file import load_settings

            flags = {name: arguments.pop(name) for name in names}
            command(load_settings(config, **flags), **arguments)

        decorated: Command = run
        for name in reversed(("config", *names)):
            decorated = OPTIONS[name](decorated)
        return decorated

    return decorate
