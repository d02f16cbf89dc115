"""Loading the settings: flags first, then the environment, then a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, InitSettingsSource, SettingsError

from monai_bundle.interface import decode_text

from .errors import UserError
from .settings import Settings

DEFAULT_FILE = Path("pacs-node.toml")
PATH_KEYS = ("data_dir", "bundle", "certificate", "key", "authorities")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Without ``config``, read the file that PACS_NODE_CONFIG names, or pacs-node.toml if there is one here."""
    path = config or os.environ.get("PACS_NODE_CONFIG") or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    try:
        return _with_file(_read(Path(path)) if path else {})(**given)
    except SettingsError as error:
        raise UserError(f"An environment variable must hold JSON: {error}.") from None
    except ValidationError as error:
        raise UserError("; ".join(map(_describe, error.errors())) + ".") from None


def _with_file(table: dict[str, Any]) -> type[Settings]:
    class FileSettings(Settings):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
        ) -> tuple[Any, ...]:
            return sources["init_settings"], sources["env_settings"], InitSettingsSource(settings_cls, table)

    return FileSettings


def _read(path: Path) -> dict[str, Any]:
    try:
        text = decode_text(path.read_bytes())
        if text is None:
            raise UserError(f"The settings file {path} is not text. Save it as UTF-8.")
        return _anchor_paths(tomllib.loads(text), path.resolve().parent)
    except OSError as error:
        raise UserError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"The settings file {path} is not valid TOML: {error}.") from None


def _anchor_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Relative paths start at the file's folder, so that the node finds its data wherever it is started."""
    for key, value in table.items():
        if key.startswith("_"):  # pydantic-settings would take it for an option of its own
            raise UserError(f"Unknown setting '{key}'.")
        if isinstance(value, dict):
            _anchor_paths(value, folder)
        elif key in PATH_KEYS and isinstance(value, str):
            table[key] = folder / Path(value).expanduser()
    return table


def _describe(error: Any) -> str:
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "extra_forbidden":
        return f"Unknown setting '{place}'"
    message = error["msg"].removeprefix("Value error, ")
    return f"Setting '{place}': {message}" if place else f"Settings: {message}"
