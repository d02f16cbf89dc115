"""Where the bundle that was named lies, so that its configs work from any folder and under any name."""

import inspect
import sys
from pathlib import Path

from monai.bundle import ConfigWorkflow

from .errors import InputError


def bundle_root() -> str:
    """The folder of the bundle whose config is being run.

    Python imports one package named ``scripts`` in a process, and takes that of the current folder first. So this
    code may be another bundle's. If it is the same as the named bundle's, that bundle runs, with its own weights.
    """
    own = Path(__file__).resolve().parents[1]
    named = _named_bundle() or own
    if named != own and _code(named) != _code(own):
        raise InputError(
            f"The bundle {named} cannot run here, as Python has loaded the scripts of {own}. "
            "Run it in a process of its own, from a folder that is no bundle."
        )
    return str(named)


def _named_bundle() -> Path | None:
    """A config cannot tell its own path, but the workflow that runs it can. Without one, the search path tells."""
    folders = [Path(entry) for entry in sys.path]
    frame = inspect.currentframe()
    while frame:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            folders.insert(0, workflow.config_root_path.resolve().parent)
            break
        frame = frame.f_back
    return next((folder.resolve() for folder in folders if (folder / "scripts" / "location.py").is_file()), None)


def _code(bundle: Path) -> dict[Path, bytes]:
    return {path.relative_to(bundle): path.read_bytes() for path in bundle.glob("scripts/**/*.py")}
