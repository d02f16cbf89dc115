"""The classes of the deployed networks, in the order of their outputs."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

TUMOR_TYPES = ("glioma", "meningioma", "pituitary")
"""The types that the detector has a map for, and the shipped classifier a class."""
TUMOR_MAP, TYPE_MAPS, ABNORMAL_MAP = 0, slice(1, 1 + len(TUMOR_TYPES)), 1 + len(TUMOR_TYPES)
"""The detector's maps. The last shows every lesion, be it a tumor, a stroke or a plaque."""
UNTYPED_TUMOR = "tumor"
NO_TUMOR = "no_tumor"

STRUCTURAL_SEQUENCES = ("T1", "T1c", "T2", "FLAIR")
SEQUENCE_NAMES = {"T1c": "post-contrast T1"}
"""How reports spell out a sequence."""
NOT_STRUCTURAL = "not_structural"
NOT_BRAIN = "not_brain"
CONTENT_CLASSES = (*STRUCTURAL_SEQUENCES, NOT_STRUCTURAL, NOT_BRAIN)
NECROTIC, EDEMA, ENHANCING = 1, 2, 3
"""A tumor's parts, numbered as in BraTS 2023."""
CORE = (NECROTIC, ENHANCING)


@dataclass(frozen=True)
class Classes:
    """What a bundle's classifier can name. Its metadata holds these."""

    tumor_types: tuple[str, ...] = TUMOR_TYPES
    typed_sequences: tuple[str, ...] = ("T1c",)
    """The sequences on which naming the type was validated."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*self.tumor_types, NO_TUMOR)


def read_classes(bundle_root: str | Path) -> Classes:
    return TypeAdapter(Classes).validate_json(Path(bundle_root, "configs", "metadata.json").read_bytes())
