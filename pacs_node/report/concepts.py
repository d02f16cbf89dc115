"""The coded concepts of the reports."""

from pydicom.sr.coding import Code

from monai_bundle.interface import Side, Verdict, digest

BRAIN = Code("12738006", "SCT", "Brain")
NEOPLASM = Code("108369006", "SCT", "Neoplasm")
ALTERED_STRUCTURE = Code("49755003", "SCT", "Morphologically abnormal structure")
LONG_AXIS = Code("103339001", "SCT", "Long axis")
MRI = Code("25056-3", "LN", "MRI unspecified body region")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MILLIMETER = Code("mm", "UCUM", "mm")
ZERO_TO_ONE = Code("{0:1}", "UCUM", "range: 0:1")
UNDETERMINED = Code("373068000", "SCT", "Undetermined")

LOCAL_SCHEME = "99BRAINAI"
SUSPECTED_SCORE = Code("SUSPECTED_SCORE", LOCAL_SCHEME, "Tumor suspected, score")
"""Some viewers show a finding's numbers and nothing else, so this one's name carries the verdict."""
STUDY_SCORE = Code("STUDY_SCORE", LOCAL_SCHEME, "Model score of the study")
SERIES = Code("SERIES", LOCAL_SCHEME, "Series")
MODEL = Code("MODEL", LOCAL_SCHEME, "Model")

PRESENCE: dict[Verdict, Code] = {
    "tumor_suspected": Code("52101004", "SCT", "Present"),
    "no_tumor_detected": Code("272519000", "SCT", "Absent"),
    "indeterminate": UNDETERMINED,
    "not_analyzed": UNDETERMINED,
}
TUMOR_TYPES = {
    "glioma": Code("393564001", "SCT", "Glioma"),
    "meningioma": Code("302820008", "SCT", "Intracranial meningioma"),
    "pituitary": Code("127024001", "SCT", "Neoplasm of pituitary gland"),
}
LATERALITY: dict[Side | None, Code] = {
    "left": Code("7771000", "SCT", "Left"),
    "right": Code("24028007", "SCT", "Right"),
    "bilateral": Code("51440002", "SCT", "Bilateral"),
}


def most_like(known_types: str) -> Code:
    """The name of the item that holds the type."""
    return Code("MOST_LIKE", LOCAL_SCHEME, f"Most like, {known_types}")


def tumor_type(name: str) -> Code:
    """A type of a site's own has a local code."""
    return TUMOR_TYPES.get(name) or Code(f"TYPE_{digest(name)[:8]}", LOCAL_SCHEME, name.replace("_", " ").capitalize())
