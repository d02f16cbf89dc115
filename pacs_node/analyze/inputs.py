"""Listing the files in the folders and zips given to ``pacs-node analyze``."""

import errno
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp

from monai_bundle.interface import walk

from ..errors import UserError
from ..settings import Limits


def list_files(paths: Iterable[Path], scratch: Path, limits: Limits) -> Iterator[Path]:
    """Every file under the paths, once. Zips are unpacked into ``scratch``, but not zips within zips."""
    for path in dict.fromkeys(file.resolve() for given in paths for file in walk(given)):
        if path.suffix.lower() == ".zip":
            yield from _unpack(path, Path(mkdtemp(dir=scratch)), limits)
        else:
            yield path


def _unpack(path: Path, target: Path, limits: Limits) -> Iterator[Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            # zipfile never yields more than a member's declared size.
            size = sum(member.file_size for member in members)
            if len(members) > limits.zip_files or size > limits.zip_mb << 20:
                raise UserError(
                    f"{path} expands to more than {limits.zip_mb} MB or {limits.zip_files} files. Unpack it yourself."
                )
            if size > shutil.disk_usage(target).free:
                raise UserError(f"There is no room to unpack {path}. Set TMPDIR to a larger disk.")
            archive.extractall(target)
    except Exception as error:  # each kind of compression has its own types
        if isinstance(error, UserError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise UserError(f"{path} is damaged or encrypted ({type(error).__name__}). Unpack it yourself.") from None
    yield from walk(target)
