"""What headers can rule out. They never admit a series: only its pixels do.

Only the standard's defined terms and the geometry exclude. Free text, the body part and the storage class are hints.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydicom import Dataset, uid

from .elements import text, values
from .instances import (
    MR_IMAGE_CLASSES,
    OTHER_IMAGING_MODALITIES,
    PRIVATE_CLASSES,
    Frame,
    Instance,
    defined_terms,
    may_be_mr_image,
    sop_class,
)
from .volume import Skipped, lost

MIN_SLICES = 10
MIN_SIDE_PIXELS = 65
NAVIGATOR_SIDE_PIXELS = 32
COARSE_PIXEL_MM = (2.0, 16.0)
"""A small matrix with such pixels is a field map, a calibration or a functional series."""
TIME_SERIES_REPEATS = 10
MAX_PLANNING_PICTURES = 3
PARALLEL_COSINE = 0.9

OTHER_BODY_PARTS = frozenset(
    "ABDOMEN ABDOMENPELVIS ANKLE ARM BLADDER BREAST CHEST CSPINE CTSPINE ELBOW EXTREMITY FEMUR FINGER FOOT FOREARM "
    "HAND HEART HIP KIDNEY KNEE LEG LIVER LSPINE LSSPINE PANCREAS PELVIS PROSTATE RECTUM "
    "SHOULDER SPINE THIGH THORAX TLSPINE TSPINE UTERUS WRIST".split()
)
EXCLUDING_TERMS = {
    "mosaic (functional or diffusion imaging), not structural": "MOSAIC",
    "diffusion imaging, not structural": "DIFFUSION DIFFUSION_WEIGHTED ADC EADC FA TRACEW TENSOR DIFFUSION_ANISO",
    "perfusion or functional imaging, not structural": "PERFUSION ASL FMRI BOLD CBF CBV RCBF RCBV MTT TTP",
    "echo-planar imaging, not structural": "EP",
    "localizer": "LOCALIZER SCOUT",
    "angiography, not structural": "TOF ANGIO FLOW_ENCODED VELOCITY",
    "projection, not structural": "MIP MNIP MINIP MIN_IP MAX_IP MIP_SAG MIP_COR MIP_TRA PJN",
    "susceptibility imaging, not structural": "SWI",
    "subtraction, not structural": "SUB SUBTRACTION SUBTRACTED MODULUS_SUBTRACT PHASE_SUBTRACT",
    "phase image or map, not structural": "P PHASE IMAGINARY MAP",
    "color image, not structural": "PALETTE_COLOR",
}
"""Defined terms of Image Type, Scanning Sequence and their Enhanced MR counterparts. MAP stands for T1_MAP and all
others that end so."""
HINTING_WORDS = {
    "localizer": r"locali[sz]er|loc|scout|survey|aahead|aascout|calibration|navigator|vnav",
    "subtraction, not structural": r"sub|subtra(ct|k)[a-z]*",
    "susceptibility imaging, not structural": r"swi|swan|swip|t2 ?\*|t2 ?star",
    "diffusion imaging, not structural": r"dwi|dti|adc|diffusion",
    "perfusion or functional imaging, not structural": r"perfusion|r?cb[fv]|mtt|asl|fmri",
    "angiography, not structural": r"tof|mra|mrv|mip",
    "phase image or map, not structural": r"field[ _]?map(ping)?|b[01][ _]?map",
}
STRUCTURAL_WORDS = re.compile(r"t1|t2(?! ?\*| ?star|_sw)|flair|rage|bravo|spgr|tfe|space|cube|tirm|post|gad|\+ ?c")
"""Beside one of these, the words above hint at nothing: "T1 after perfusion" is a T1."""


@dataclass(frozen=True)
class Hints:
    """What a series' free text and body part say that it is, if that is no structural series of the head."""

    kind: str | None = None
    body_part: str | None = None


def read_hints(instance: Instance) -> Hints:
    """What an image's description and body part suggest."""
    description = instance.description.lower()
    kinds = (kind for kind, words in HINTING_WORDS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", description))
    return Hints(
        kind=None if STRUCTURAL_WORDS.search(description) else next(kinds, None),
        body_part=instance.body_part.lower() if instance.body_part in OTHER_BODY_PARTS else None,
    )


def may_be_structural(header: Dataset) -> bool:
    """Whether an object of which only the start was seen may be an image to analyze."""
    terms = defined_terms(*values(header, "ImageType"), *values(header, "ScanningSequence"))
    return may_be_mr_image(sop_class(header), text(header, "Modality").upper()) and not _exclude_terms(terms)


def exclude_instance(instance: Instance) -> Skipped | None:
    """Why a file is not an MR image to analyze."""
    if instance.is_mr_image:
        return lost(instance.problem) if instance.problem else None
    if instance.modality in OTHER_IMAGING_MODALITIES:
        return Skipped(f"not MR: the modality is {instance.modality}", out_of_scope=True)
    name = PRIVATE_CLASSES.get(instance.sop_class_uid) or uid.UID(instance.sop_class_uid).name
    if name == instance.sop_class_uid:
        return Skipped("not an MR image: its SOP class is unknown", precludes_negative=instance.modality in ("MR", ""))
    if "Image" in name:
        return Skipped(f"not structural: {name.removesuffix(' Storage')}")
    return Skipped(f"not an image: {name.removesuffix(' Storage')}", is_image=False)


@lru_cache(64)
def _exclude_terms(terms: frozenset[str]) -> Skipped | None:
    terms = frozenset("MAP" if term.endswith("_MAP") else term for term in terms)
    return next((Skipped(reason) for reason, words in EXCLUDING_TERMS.items() if terms & set(words.split())), None)


def exclude_frame(frame: Frame) -> Skipped | None:
    """Why a frame cannot be a slice of a structural series."""
    if reason := _exclude_terms(frame.terms):
        return reason
    if min(frame.shape) < MIN_SIDE_PIXELS:
        is_coarse = bool(frame.spacing_mm and COARSE_PIXEL_MM[0] <= min(frame.spacing_mm) <= COARSE_PIXEL_MM[1])
        may_be_crop = not is_coarse and min(frame.shape) > NAVIGATOR_SIDE_PIXELS
        return Skipped(f"too small: {frame.shape[0]} x {frame.shape[1]} pixels", precludes_negative=may_be_crop)
    return None if frame.has_geometry else lost("an image has no position, orientation or pixel spacing")


def excuse_frames(reason: Skipped, frames: Sequence[Frame], stacks: Sequence[Sequence[Frame]]) -> Skipped:
    """A few screenshots, or a planning picture beside a stack, are not what is left of a lost series."""
    if not reason.precludes_negative:
        return reason
    if all(frame.image.sop_class_uid not in MR_IMAGE_CLASSES and not frame.has_geometry for frame in frames):
        are_many_alike = len(frames) >= MIN_SLICES and len({frame.shape for frame in frames}) == 1
        return Skipped("secondary capture with no position", precludes_negative=are_many_alike)
    shapes = {stack[0].shape for stack in stacks if len(stack) >= MIN_SLICES}
    if shapes and len(frames) <= MAX_PLANNING_PICTURES and all(frame.shape not in shapes for frame in frames):
        return Skipped("planning picture")
    return reason


def is_planning_picture(stack: Sequence[Frame], stacks: Sequence[Sequence[Frame]]) -> bool:
    """Reformats often begin with a picture in another plane, which shows where their slices lie."""
    if len(stack) > MAX_PLANNING_PICTURES:
        return False
    normals = [_normal(other[0]) for other in stacks if len(other) >= MIN_SLICES]
    return bool(normals) and all(abs(normal @ _normal(stack[0])) < PARALLEL_COSINE for normal in normals)


def _normal(frame: Frame) -> np.ndarray:
    return np.cross(*np.reshape(np.array(frame.orientation), (2, 3)))


def exclude_stacks(stacks: Sequence[Sequence[Frame]]) -> Skipped | None:
    """What the arrangement of a series' stacks gives away."""
    planes = {tuple(round(cosine, 1) for cosine in stack[0].orientation or ()) for stack in stacks}
    if len(planes) >= 3 and all(len(stack) < MIN_SLICES for stack in stacks):
        return Skipped("localizer")
    starts = Counter((stack[0].position_mm, stack[0].orientation) for stack in stacks)
    if max(starts.values(), default=0) >= TIME_SERIES_REPEATS:
        return Skipped("time series, not structural")
    return None
