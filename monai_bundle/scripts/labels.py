"""The classes of the deployed networks, in the order of their outputs."""

TUMOR_TYPES = ("glioma", "meningioma", "pituitary")
NO_TUMOR = "no_tumor"
CANDIDATE_CLASSES = (*TUMOR_TYPES, NO_TUMOR)

STRUCTURAL_SEQUENCES = ("T1", "T1c", "T2", "FLAIR")
NOT_STRUCTURAL = "not_structural"
NOT_BRAIN = "not_brain"
CONTENT_CLASSES = (*STRUCTURAL_SEQUENCES, NOT_STRUCTURAL, NOT_BRAIN)
