"""One labeled series or picture, and reading it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..labels import NO_TUMOR, NOT_BRAIN, UNTYPED_TUMOR
from ..results import LOST
from ..volumes.background import restore_background
from ..volumes.files import is_picture, read_image_file
from ..volumes.series import read_series
from ..volumes.volume import Skipped, UnusableImageError, Volume
from .masks import Mask, read_mask


@dataclass(frozen=True)
class Entry:
    image: Path
    label: str
    split: str
    subject: str
    study: str
    mask: Path | None = None
    segments: tuple[str, ...] = ()
    """The labels of the segments that are tumor, if the mask is a DICOM SEG whose own words do not tell."""
    sequence: str | None = None
    source: str = "unnamed"
    has_skull: bool = True
    listed_as: str = ""
    """The image as its manifest names it."""
    series: str = ""
    dicom_files: tuple[Path, ...] = ()
    other_mask: Path | None = None
    """Outlines lesions that are no tumor, such as strokes and plaques."""
    parts: Path | None = None
    """Labels a tumor's parts on the image's own grid: 1 necrotic core, 2 edema, 3 enhancing."""

    @property
    def has_tumor(self) -> bool:
        return self.label not in (NO_TUMOR, NOT_BRAIN)

    @property
    def has_type(self) -> bool:
        return self.has_tumor and self.label != UNTYPED_TUMOR

    @property
    def is_picture(self) -> bool:
        return is_picture(self.image)

    def read(self) -> tuple[Volume, Mask | None]:
        """The image, and its mask on the same grid. Of a DICOM series with several stacks, the longest."""
        with blaming(self.image):
            volume = _longest(list(read_series(self.dicom_files))) if self.dicom_files else read_image_file(self.image)
        if not self.is_picture:
            volume = restore_background(volume)
        if not self.mask:
            return volume, None
        with blaming(self.mask):
            mask = read_mask(self.mask, volume, self.segments)
            if mask.any() and not self.has_tumor:
                raise UnusableImageError(f"it outlines a tumor, but {self.image} is labeled {self.label}")
        return volume, mask

    def read_other_mask(self, volume: Volume) -> Mask | None:
        if not self.other_mask:
            return None
        with blaming(self.other_mask):
            return read_mask(self.other_mask, volume)

    def read_parts(self, volume: Volume) -> NDArray[np.uint8] | None:
        if not self.parts:
            return None
        with blaming(self.parts):
            parts = read_image_file(self.parts).pixels
            if parts.shape != volume.pixels.shape:
                raise UnusableImageError(f"it does not lie on the grid of {self.image}")
        return parts.round().astype(np.uint8)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn an image that cannot be used into an error that names its file."""
    try:
        yield
    except UnusableImageError as error:
        raise InputError(f"{path} cannot be used: {error}.") from None


def _longest(parts: Sequence[Volume | Skipped]) -> Volume:
    skipped = [part for part in parts if isinstance(part, Skipped)]
    volumes = [part for part in parts if isinstance(part, Volume)]
    if faults := [part for part in skipped if part.precludes_negative or not volumes]:
        raise UnusableImageError(faults[0].reason.removeprefix(LOST))
    return max(volumes, key=lambda volume: len(volume.pixels))


def of_splits(entries: Sequence[Entry], splits: Collection[str] | str, required: bool = True) -> list[Entry]:
    """The entries of the named splits."""
    names = [splits] if isinstance(splits, str) else splits
    chosen = [entry for entry in entries if entry.split in names]
    if required and not chosen:
        raise InputError(f"The manifests have no usable row whose split is {' or '.join(names)}.")
    return chosen
