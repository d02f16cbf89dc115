"""What headers can rule out. They never admit a series: only its pixels do."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from pydicom import uid

from .instances import Frame, Instance
from .volume import Skipped, lost

MIN_SLICES = 10
MIN_SIDE_PIXELS = 65
TIME_SERIES_REPEATS = 10

OTHER_IMAGING_MODALITIES = frozenset("CT CR DX MG NM PT RF US XA ES OP OPT OCT IO PX SM XC BMD IVUS RTIMAGE".split())
OTHER_BODY_PARTS = frozenset(
    "ABDOMEN ABDOMENPELVIS ANKLE ARM BLADDER BREAST CHEST ELBOW EXTREMITY FEMUR FINGER FOOT FOREARM HAND HEART HIP "
    "KIDNEY KNEE LEG LIVER LSPINE LSSPINE PANCREAS PELVIS PROSTATE RECTUM "
    "SHOULDER THIGH THORAX TSPINE UTERUS WRIST".split()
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
    "subtraction, not structural": "SUB SUBTRACTION SUBTRACTED",
    "phase image or map, not structural": "P PHASE IMAGINARY FIELD_MAP T1_MAP T2_MAP T2_STAR_MAP",
    "color image, not structural": "RGB YBR_FULL YBR_FULL_422 YBR_RCT YBR_ICT",
}
"""Defined terms of Image Type, Scanning Sequence and their Enhanced MR counterparts."""
EXCLUDING_WORDS = {
    "localizer": r"locali[sz]er|scout|survey|aahead|aascout|calibration",
    "subtraction, not structural": r"subtra(ct|k)[a-z]*",
    "susceptibility imaging, not structural": r"swi|swan|swip|t2 ?\*|t2 ?star",
}
WEAKLY_EXCLUDING_WORDS = {
    "diffusion imaging, not structural": r"dwi|dti|adc|diffusion",
    "perfusion or functional imaging, not structural": r"perfusion|r?cb[fv]|mtt|asl|fmri",
    "angiography, not structural": r"tof|mra|mrv|mip",
}
"""These count only without a structural word: "T1 after perfusion" is a T1."""
STRUCTURAL_WORDS = re.compile(r"t1|t2|flair|rage|bravo|spgr|tfe|space|cube|tirm")


def exclude_instance(instance: Instance) -> Skipped | None:
    """Why a file is not an MR image to analyze."""
    if instance.is_mr_image:
        if instance.body_part in OTHER_BODY_PARTS:
            return Skipped(f"not a brain: the body part is {instance.body_part.lower()}", out_of_scope=True)
        return _exclude_description(instance.description) or (lost(instance.problem) if instance.problem else None)
    if instance.modality in OTHER_IMAGING_MODALITIES:
        return Skipped(f"not MR: the modality is {instance.modality}", out_of_scope=True)
    name = uid.UID(instance.sop_class_uid).name
    if name == instance.sop_class_uid:
        return Skipped("not an MR image: its SOP class is unknown", bars_negative=instance.modality in ("MR", ""))
    if "Secondary Capture" in name:
        return Skipped("secondary capture, not an MR image")
    if "Image" in name:
        return Skipped(f"not structural: {name.removesuffix(' Storage')}")
    return Skipped(f"not an image: {name.removesuffix(' Storage')}")


@lru_cache(64)
def _exclude_description(description: str) -> Skipped | None:
    description = description.lower()
    rules = EXCLUDING_WORDS if STRUCTURAL_WORDS.search(description) else EXCLUDING_WORDS | WEAKLY_EXCLUDING_WORDS
    for reason, words in rules.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", description):
            return Skipped(reason)
    return None


@lru_cache(64)
def _exclude_terms(terms: frozenset[str]) -> Skipped | None:
    return next((Skipped(reason) for reason, words in EXCLUDING_TERMS.items() if terms & set(words.split())), None)


def exclude_frame(frame: Frame) -> Skipped | None:
    if reason := _exclude_terms(frame.terms):
        return reason
    if min(frame.shape) < MIN_SIDE_PIXELS:
        return Skipped(f"too small: {frame.shape[0]} x {frame.shape[1]} pixels", bars_negative=True)
    if not (frame.position_mm and frame.orientation and frame.spacing_mm):
        return lost("an image has no position, orientation or pixel spacing")
    return None


def exclude_stacks(stacks: Sequence[Sequence[Frame]]) -> Skipped | None:
    """What the arrangement of a series' stacks gives away."""
    planes = {tuple(round(cosine, 1) for cosine in stack[0].orientation or ()) for stack in stacks}
    if len(planes) >= 3 and all(len(stack) < MIN_SLICES for stack in stacks):
        return Skipped("localizer")
    starts = Counter((stack[0].position_mm, stack[0].orientation) for stack in stacks)
    if max(starts.values(), default=0) >= TIME_SERIES_REPEATS:
        return Skipped("time series, not structural")
    return None


def exclude_short(slices: int) -> Skipped | None:
    if slices < MIN_SLICES:
        return Skipped(f"too few slices: {slices}, and {MIN_SLICES} are needed", bars_negative=True)
    return None
