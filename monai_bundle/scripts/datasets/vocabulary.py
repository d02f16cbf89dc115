"""The words that people use for labels, splits and sequences. A word that is not here is never guessed at."""

import re
from collections.abc import Mapping

from ..labels import NO_TUMOR, NOT_BRAIN, TUMOR_TYPES, UNTYPED_TUMOR

OWN_TYPE_PREFIX = "tumor:"
FURTHER_TYPES = (
    "astrocytoma craniopharyngioma ependymoma glioblastoma hemangioblastoma lymphoma medulloblastoma metastasis "
    "oligodendroglioma schwannoma"
).split()


def _table(synonyms: Mapping[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in synonyms.items() for word in words.split()}


LABELS = _table(
    {
        NO_TUMOR: "notumor nontumor tumorfree nobraintumor healthy normal negative no",
        UNTYPED_TUMOR: "tumor tumors positive yes",
        NOT_BRAIN: "notbrain",
        **{name: f"{name} {name}s {name}tumor" for name in (*TUMOR_TYPES, *FURTHER_TYPES)},
    }
) | {"pituitaryadenoma": "pituitary", "metastases": "metastasis"}
SPLITS = _table(
    {
        "train": "train training imagestr",
        "val": "val valid validation",
        "test": "test testing imagests",
        "unused": "unused",
    }
)
SEQUENCES = _table({"T1": "t1 t1w t1n", "T1c": "t1c t1ce t1gd", "T2": "t2 t2w", "FLAIR": "flair t2f t2flair"})
LABEL_HELP = (
    f"Use {', '.join(TUMOR_TYPES)}, {UNTYPED_TUMOR} (type unknown), {NO_TUMOR} or {NOT_BRAIN}, "
    f"or {OWN_TYPE_PREFIX}NAME for a type of your own"
)


def plain(word: object) -> str:
    """Without the differences of case, spacing and spelling that mean nothing."""
    return re.sub(r"[\s_-]", "", str(word).casefold()).replace("tumour", "tumor")


def read_label(word: str) -> str | None:
    own = re.fullmatch(rf"{OWN_TYPE_PREFIX}\s*([a-z][a-z0-9 _-]{{0,40}})", word.casefold().replace("tumour", "tumor"))
    if not own:
        return LABELS.get(plain(word))
    known = LABELS.get(plain(own[1]))
    return None if known in (NO_TUMOR, NOT_BRAIN) else known or "_".join(re.findall(r"[a-z0-9]+", own[1]))


def write_label(label: str) -> str:
    return label if label in LABELS.values() else OWN_TYPE_PREFIX + label
