"""Everything that a report says in words. It must be no more than we know."""

from ..analyze.results import Finding, Outcome, SeriesUse
from ..settings import Verdict

DISCLAIMER = "Research use only, not a diagnosis."
HEADLINES: dict[Verdict, str] = {
    "tumor_suspected": "Tumor suspected",
    "no_tumor_detected": "No tumor detected",
    "indeterminate": "Indeterminate",
    "not_analyzed": "Not analyzed",
}
SEQUENCES = {"T1c": "post-contrast T1"}
NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five"}


def series_description(outcome: Outcome) -> str:
    return f"AI research: {HEADLINES[outcome.verdict]}"


def score_text(score: float) -> str:
    """Never 0 or 1, which would claim certainty."""
    return f"{min(max(score, 0.01), 0.99):.2f}"


def finding_text(finding: Finding) -> str:
    return f"{finding.side.capitalize()}, about {finding.size_mm:.0f} mm, model score {score_text(finding.score)}"


def known_types(outcome: Outcome) -> str:
    return f"of the {NUMBERS.get(outcome.known_types, outcome.known_types)} types known"


def type_text(outcome: Outcome) -> str:
    if outcome.tumor_type:
        name = "pituitary tumor" if outcome.tumor_type == "pituitary" else outcome.tumor_type.replace("_", " ")
        return f"Most like {name}, {known_types(outcome)}."
    if len(outcome.findings) > 1:
        return "No type is given for several separate lesions."
    return "The type was not determined."


def impression(outcome: Outcome) -> list[str]:
    lines = [f"{HEADLINES[outcome.verdict]}."]
    lines += [f"Finding {number}: {finding_text(finding)}." for number, finding in enumerate(outcome.findings, 1)]
    return [*lines, *filter(None, (type_text(outcome) if outcome.findings else None, outcome.reason))]


def caveats(outcome: Outcome) -> list[str]:
    if outcome.verdict == "not_analyzed":
        return ["Nothing is ruled in or out."]
    if outcome.findings:
        lines = [
            "A size is the longest diameter of the abnormal signal, edema included.",
            "A score is the model's, not the patient's risk.",
            "Treatment change cannot be told from tumor.",
        ]
    else:
        lines = ["Small lesions, strokes and bleeds are not ruled out."]
        lines.append(
            "At least one series looked contrast-enhanced."
            if outcome.contrast_seen
            else "Only series without contrast were seen."
        )
    lines.append("No prior study was compared.")
    return lines if outcome.age_known else [*lines, "The patient's age is unknown; the models were trained on adults."]


def series_text(series: SeriesUse) -> str:
    name = " ".join(filter(None, ("Series", "" if series.number is None else str(series.number))))
    if description := " ".join(series.description.split()):
        name += f" ({description})"
    if not series.used:
        return f"{name}: skipped, {series.reason}."
    sequence = SEQUENCES.get(series.sequence or "", series.sequence)
    return f"{name}: used, as {sequence}" + (f"; {series.reason}." if series.reason else ".")


def model_text(outcome: Outcome) -> str:
    return f"{outcome.model.name} {outcome.model.version} ({outcome.model.digest})"
