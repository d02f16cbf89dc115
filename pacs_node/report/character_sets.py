"""Declaring the character set of an object."""

from pydicom import Dataset
from pydicom.charset import python_encoding
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from monai_bundle.interface import values

ASCII_TERMS = ("", "ISO_IR 6", "ISO 2022 IR 6")
LATIN_1, UTF_8 = "ISO_IR 100", "ISO_IR 192"


def choose_character_set(source: Dataset, target: Dataset) -> None:
    """Keep the source's, and so the bytes of its names, unless our own text needs more. Then it is UTF-8."""
    target.pop("SpecificCharacterSet", None)
    texts = [element for element in target.iterall() if element.VR in CUSTOMIZABLE_CHARSET_VR and element.value]
    beyond_ascii = {character for element in texts for character in str(element.value) if not character.isascii()}
    declared = values(source, "SpecificCharacterSet")
    if not declared and not beyond_ascii:
        return
    terms = declared or [LATIN_1]  # as which undeclared bytes were read
    if all(term in python_encoding for term in terms) and all(_can_encode(one, terms) for one in beyond_ascii):
        target.SpecificCharacterSet = terms
        return
    target.SpecificCharacterSet = UTF_8
    for name in (element for element in texts if element.VR == "PN"):
        name.value = str(name.value)  # or it would keep the bytes that it was read from


def _can_encode(character: str, terms: list[str]) -> bool:
    return any(character.encode(python_encoding[term], "ignore") for term in terms if term not in ASCII_TERMS)
