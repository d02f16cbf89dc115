"""Everything that a report says in words. It must be no more than we know."""

from monai_bundle.interface import SEQUENCE_NAMES, Finding, SeriesUse, StudyResult, Verdict

DISCLAIMER = "Research use only, not a diagnosis."
HEADLINES: dict[Verdict, str] = {
    "tumor_suspected": "Tumor suspected",
    "no_tumor_detected": "No tumor detected",
    "indeterminate": "Indeterminate",
    "not_analyzed": "Not analyzed",
}
MAX_LISTED_AREAS = 5
NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five"}


def series_description(result: StudyResult) -> str:
    return f"AI research: {HEADLINES[result.verdict]}"


def score_text(score: float) -> str:
    """Never 0 or 1, which would claim certainty."""
    return f"{min(max(score, 0.01), 0.99):.2f}"


def finding_text(finding: Finding) -> str:
    """Side, size and score."""
    side = (finding.side or "side unknown").capitalize()
    return f"{side}, about {finding.size_mm:.0f} mm, model score {score_text(finding.score)}"


def known_types(result: StudyResult) -> str:
    return f"of the {NUMBERS.get(result.known_types, result.known_types)} types known"


def type_text(result: StudyResult) -> str:
    """The type, or why none is given."""
    if result.tumor_type:
        name = "pituitary tumor" if result.tumor_type == "pituitary" else result.tumor_type.replace("_", " ")
        return f"Most like {name}, {known_types(result)}."
    if len(result.findings) > 1:
        return "No type is given for several separate lesions."
    return "The type was not determined."


def impression(result: StudyResult) -> list[str]:
    """The verdict, each finding, the reason and the other areas, a sentence each."""
    lines = [f"{HEADLINES[result.verdict]}."]
    lines += [f"Finding {number}: {finding_text(finding)}." for number, finding in enumerate(result.findings, 1)]
    lines += filter(None, (type_text(result) if result.findings else None, result.reason))
    return lines + [area_text(area) for area in result.other_areas[:MAX_LISTED_AREAS]]


def area_text(area: Finding) -> str:
    """A doubtful area, or a lesion unlike a tumor, and where to look."""
    name = "Abnormal area unlike a tumor" if area.kind == "unlike_tumor" else "Doubtful area"
    place = [area.side or "side unknown", f"about {area.size_mm:.0f} mm"]
    if image := area.image:
        numbers = (("series", image.series_number), ("image", image.instance_number), ("frame", image.frame))
        place += [f"{word} {number}" for word, number in numbers if number is not None]
    return f"{name}: {', '.join(place)}."


def caveats(result: StudyResult) -> list[str]:
    """What the result does not tell."""
    if result.verdict == "not_analyzed":
        return ["Nothing is ruled in or out."]
    if result.findings:
        lines = [
            "A size is the longest diameter of the abnormal signal, edema included.",
            "A score is the model's, not the patient's risk.",
            "Treatment change cannot be told from tumor.",
        ]
        if any(finding.side is None for finding in result.findings):
            lines.append("The images' orientation is not stated, or does not fit the head, so no side is given.")
    else:
        lines = ["Small lesions, strokes and bleeds are not ruled out."]
        if result.found_from_mm:
            lines.append(f"In tests, enhancing tumors under {result.found_from_mm:g} mm were often missed.")
        lines.append("Kinds of tumor that the model was never trained on may be missed at any size.")
        lines.append(
            "At least one series looked contrast-enhanced."
            if result.contrast_seen
            else "Only series without contrast were seen."
        )
    lines.append("No prior study was compared.")
    return lines if result.age_known else [*lines, "The patient's age is unknown; the models were trained on adults."]


def series_text(series: SeriesUse) -> str:
    """Whether a series was used or skipped, and why."""
    name = " ".join(filter(None, ("Series", "" if series.number is None else str(series.number))))
    if description := " ".join(series.description.split()):
        name += f" ({description})"
    if not series.used:
        return f"{name}: skipped, {series.reason}."
    sequence = SEQUENCE_NAMES.get(series.sequence or "", series.sequence)
    return f"{name}: used, as {sequence}" + (f"; {series.reason}." if series.reason else ".")


def model_text(result: StudyResult) -> str:
    return f"{result.bundle.name} {result.bundle.version} ({result.bundle.digest})"
