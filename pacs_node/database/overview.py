"""The state of the whole node, for ``status``, the console, the metrics and the health check."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from ..logs import describe
from ..spool.entries import list_studies
from .nodes import running_nodes
from .results import load_result
from .store import Store
from .tables import Delivery, Report, Study

LISTED = (
    "key",
    "state",
    "last_image_at",
    "verdict",
    "score",
    "patient_name",
    "patient_id",
    "accession_number",
    "damaged",
)
MOST_URGENT_FIRST = (Study.urgency.desc(), Study.last_image_at.desc())
GONE = "it is no longer in the settings: add it again, or use 'pacs-node resend'"


@dataclass(frozen=True)
class Row:
    key: str
    state: str
    last_image_at: float
    verdict: str | None = None
    score: float | None = None
    patient_name: str | None = None
    patient_id: str | None = None
    accession_number: str | None = None
    damaged: bool = False
    note: str = ""

    @property
    def received(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.last_image_at))


class Overview:
    """One look at the studies. Those in the inbox count as receiving, even before a worker has recorded that."""

    def __init__(self, store: Store, session: Session) -> None:
        self.store, self.session = store, session
        self._open = list_studies(store.spool.inbox)
        self._recorded = {row.key: row for row in self._rows(Study.key.in_(self._open), limit=None)}
        self._unrecorded = [Row(key, "receiving", time.time()) for key in self._open if key not in self._recorded]

    def counts(self) -> Counter[Any]:
        """How many studies there are of each state, and of each verdict."""
        counts: Counter[Any] = Counter(receiving=len(self._unrecorded))
        grouped = select(Study.state, Study.verdict, func.count()).group_by(Study.state, Study.verdict)
        for state, verdict, count in self.session.execute(grouped):
            counts.update({state: count, verdict: count})
        counts.subtract(row.state for row in self._recorded.values())
        counts.update(self._shown(row).state for row in self._recorded.values())
        return counts

    def worklist(self, state: str | None, verdict: str | None, offset: int, limit: int) -> list[Row]:
        """Suspected tumors first, then those that need attention, then the latest."""
        conditions: list[ColumnElement[bool]] = [Study.verdict == verdict] if verdict else []
        reopened = [row.key for row in self._recorded.values() if row.state != "attention"]
        if state == "receiving":
            conditions.append((Study.state == state) | Study.key.in_(reopened))
        elif state:
            conditions += [Study.state == state, Study.key.not_in(reopened)]
        new = self._unrecorded if state in (None, "receiving") and not verdict and not offset else []
        return self._annotated(self._rows(*conditions, order=MOST_URGENT_FIRST, offset=offset, limit=limit) + new)

    def latest(self, limit: int) -> list[Row]:
        """Those that need attention, then the latest."""
        order = (Study.last_image_at.desc(),)
        attention = self._rows(Study.state == "attention", order=order, limit=limit)
        others = self._rows(Study.state != "attention", order=order, limit=limit)
        return self._annotated([*attention, *self._unrecorded, *others][:limit])

    def last_image_at(self) -> float:
        return time.time() if self._unrecorded else self.session.scalar(select(func.max(Study.last_image_at))) or 0

    def _rows(self, *conditions: ColumnElement[bool], limit: int | None, order: Any = (), offset: int = 0) -> list[Row]:
        query = select(*(getattr(Study, name) for name in LISTED)).where(*conditions)
        return [Row(*values) for values in self.session.execute(query.order_by(*order).offset(offset).limit(limit))]

    def _shown(self, row: Row) -> Row:
        return replace(row, state="receiving") if row.key in self._recorded and row.state != "attention" else row

    def _annotated(self, rows: list[Row]) -> list[Row]:
        notes: dict[str, list[str]] = {row.key: [] for row in rows}
        for row in rows:
            notes[row.key] += ["an earlier report was made under another patient identity"] * (row.state == "attention")
            notes[row.key] += ["its record is damaged"] * row.damaged
        pending = select(Report.study_key, Delivery.destination, Delivery.error).join(Delivery.report)
        for key, name, error in self.session.execute(
            pending.where(Delivery.state == "pending", Report.study_key.in_(notes))
        ):
            if problem := error if self.store.settings.destination(name) else GONE:
                notes[key].append(f"{name}: {problem}")
        return [replace(self._shown(row), note="; ".join(notes[row.key])) for row in rows]


def pending_deliveries(session: Session) -> dict[str, tuple[int, float]]:
    """For each destination, how many reports wait for it, and when the oldest was queued."""
    query = select(Delivery.destination, func.count(), func.min(Delivery.queued_at)).where(Delivery.state == "pending")
    return {name: (count, oldest) for name, count, oldest in session.execute(query.group_by(Delivery.destination))}


def ready_workers(session: Session) -> int:
    return sum(node.is_ready for node in running_nodes(session))


def problems(store: Store) -> list[str]:
    """What makes the node unhealthy, with no patient data."""
    try:
        with store.reading() as session:
            found = _recorded_problems(store, session)
    except SQLAlchemyError as error:
        found = [f"the database cannot be read ({describe(error)})"]
    if store.spool.free_mb() < store.settings.limits.min_free_mb:
        found.append("the disk is nearly full, so images are refused")
    return found


def _recorded_problems(store: Store, session: Session) -> list[str]:
    settings, nodes = store.settings, running_nodes(session)
    found = [] if any(node.is_ready for node in nodes) else ["no worker is ready"]
    found += sorted({node.problem for node in nodes if node.problem})
    limit_seconds = settings.delivery.overdue_seconds
    overdue = (Delivery.state == "pending", Delivery.queued_at < time.time() - limit_seconds)
    if late := session.scalar(select(func.count()).where(*overdue)):
        found.append(f"{late} report(s) undelivered for over {limit_seconds:g} s")
    for name, (count, _) in pending_deliveries(session).items():
        if not settings.destination(name):
            found.append(f"{count} report(s) wait for {name}, which is no longer in the settings")
    if damaged := session.scalar(select(func.count()).where(Study.damaged.is_(True))):
        found.append(f"the record of {damaged} study(ies) is damaged")
    return found


def describe_study(study: Study) -> dict[str, Any]:
    """A study's record as ``pacs-node status`` prints it, without the patient's name and id."""

    def columns(row: object, names: str) -> dict[str, Any]:
        return {name: getattr(row, name) for name in names.split()}

    result = load_result(study)
    details = result.model_dump(include={"series", "out_of_scope", "contrast_seen", "known_types", "age_known"})
    return {
        **columns(study, "key state senders requests_served images first_image_at last_image_at"),
        **columns(study, "analysis_seconds closed_at images_purged"),
        "set_aside": study.quarantined,
        "outcome": result.summary() | details,
        "reports": [
            columns(report, "revision created_at verdict signature series_uid sop_instance_uid wrong_identity purged")
            | {
                "deliveries": [
                    columns(delivery, "destination state queued_at attempts error stored_uids delivered_at")
                    for delivery in report.deliveries
                ]
            }
            for report in study.reports
        ],
    }
