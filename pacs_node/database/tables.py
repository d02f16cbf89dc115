"""The tables. A change here needs a revision in ``migrations/``. Times are seconds since 1970."""

from typing import Any, Literal

from sqlalchemy import JSON, Double, ForeignKey, Index, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from monai_bundle.interface import Patient

State = Literal["attention", "receiving", "delivering", "delivered", "kept", "out_of_scope", "set_aside", "refused"]
OWNED: dict[str, Any] = {"cascade": "all, delete-orphan", "passive_deletes": True}


class Table(DeclarativeBase):
    type_annotation_map = {str: Text, float: Double, list[str]: JSON, dict[str, Any]: JSON}  # noqa: RUF012


def owner(column: str) -> Any:
    """A reference to the row with which this one is deleted."""
    return mapped_column(ForeignKey(column, ondelete="CASCADE"), index=True)


class Study(Table):
    __tablename__ = "studies"
    __table_args__ = (
        Index("ix_studies_counts", "state", "verdict"),
        Index("ix_studies_worklist", "urgency", "last_image_at"),
        Index("ix_studies_by_state", "state", "urgency", "last_image_at"),
        Index("ix_studies_by_verdict", "verdict", "urgency", "last_image_at"),
    )

    key: Mapped[str] = mapped_column(primary_key=True)
    study_uid: Mapped[str] = mapped_column(default="")
    state: Mapped[str] = mapped_column(default="receiving")
    urgency: Mapped[int] = mapped_column(default=0)
    """Both follow from the rest, and are kept for lists and counts."""
    verdict: Mapped[str | None]
    score: Mapped[float | None]
    out_of_scope: Mapped[bool] = mapped_column(default=False)
    result: Mapped[str] = mapped_column(default="")
    """The JSON of its ``StudyResult``, less the findings."""
    patient_name: Mapped[str | None]
    patient_id: Mapped[str | None]
    accession_number: Mapped[str | None]
    study_date: Mapped[str | None]
    """How people know the study. These four go with the last of its images and reports."""
    senders: Mapped[list[str]] = mapped_column(default=list)
    requests_served: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The kind of each, by its token, so that a job that is repeated does not serve one twice."""
    refusals: Mapped[list[str]] = mapped_column(default=list)
    """Images that were offered and not stored, each as its series, its UID's digest and the cause."""
    images: Mapped[int] = mapped_column(default=0)
    first_image_at: Mapped[float]
    last_image_at: Mapped[float] = mapped_column(index=True)
    analysis_seconds: Mapped[float] = mapped_column(default=0)
    closed_at: Mapped[float | None] = mapped_column(index=True)
    """None while images are still expected."""
    quarantined: Mapped[bool] = mapped_column(default=False)
    images_purged: Mapped[bool] = mapped_column(default=False)
    damaged: Mapped[bool] = mapped_column(default=False, index=True)

    series: Mapped[list["Series"]] = relationship(order_by="Series.position", **OWNED)
    findings: Mapped[list["Lesion"]] = relationship(order_by="Lesion.position", **OWNED)
    reports: Mapped[list["Report"]] = relationship(order_by="Report.revision", back_populates="study", **OWNED)

    @property
    def deliveries(self) -> list["Delivery"]:
        """Those of the current report."""
        return self.reports[-1].deliveries if self.reports else []

    @property
    def informed(self) -> set[str]:
        """The destinations that may have any of its reports."""
        return {one.destination for report in self.reports for one in report.deliveries if one.attempts}

    def refresh_state(self) -> None:
        """Call after any change."""
        self.state = self._state()
        self.urgency = 2 * (self.verdict == "tumor_suspected") + (self.state == "attention")

    def _state(self) -> State:
        if any(report.wrong_identity and report.deliveries for report in self.reports):
            return "attention"
        if self.closed_at is None:
            return "receiving"
        if any(delivery.state == "pending" for delivery in self.deliveries):
            return "delivering"
        if self.quarantined:
            return "set_aside"
        if any(delivery.state == "delivered" for delivery in self.deliveries):
            return "delivered"
        if self.out_of_scope:
            return "out_of_scope"
        return "kept" if self.reports else "refused"


class Series(Table):
    __tablename__ = "series"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_key: Mapped[str] = owner("studies.key")
    position: Mapped[int]
    """In the order of arrival."""
    result: Mapped[str]
    """The JSON of its ``SeriesResult``."""
    counted: Mapped[bool]
    """Whether the study's result rests on it. The others only save work."""
    archived: Mapped[bool]
    """Whether its images have left the inbox."""
    purged: Mapped[bool]


class Lesion(Table):
    __tablename__ = "findings"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_key: Mapped[str] = owner("studies.key")
    position: Mapped[int]
    tracking_uid: Mapped[str]
    is_other_area: Mapped[bool]
    finding: Mapped[str]
    """The JSON of its ``Finding``."""


class Report(Table):
    __tablename__ = "reports"
    __table_args__ = (UniqueConstraint("study_key", "revision", name="uq_reports_revision"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    study_key: Mapped[str] = owner("studies.key")
    revision: Mapped[int]
    created_at: Mapped[float]
    kept_since: Mapped[float]
    """From when its retention time counts while it has no destination."""
    verdict: Mapped[str]
    signature: Mapped[str]
    patient: Mapped[str]
    """The JSON of the ``Patient`` under whom it is filed."""
    series_uid: Mapped[str]
    sop_instance_uid: Mapped[str]
    wrong_identity: Mapped[bool] = mapped_column(default=False)
    """The study came again under another patient identity."""
    purged: Mapped[bool] = mapped_column(default=False)

    study: Mapped[Study] = relationship(back_populates="reports")
    deliveries: Mapped[list["Delivery"]] = relationship(order_by="Delivery.id", back_populates="report", **OWNED)

    def is_filed_as(self, patient: Patient | None) -> bool:
        """Whether the report bears the identity that this patient has."""
        return patient is not None and Patient.model_validate_json(self.patient).is_filed_as(patient)


class Delivery(Table):
    """One sending of a report to a destination. Sending it again adds a row, and changes none that has ended."""

    __tablename__ = "deliveries"
    __table_args__ = ({"sqlite_autoincrement": True},)  # a job's id must never come to mean another delivery

    id: Mapped[int] = mapped_column(primary_key=True)
    report_id: Mapped[int] = owner("reports.id")
    destination: Mapped[str]
    state: Mapped[str] = mapped_column(default="pending", index=True)
    """pending, delivered, superseded by a later report, or held for its wrong identity."""
    queued_at: Mapped[float]
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    """Those that lengthen the wait for the next attempt. Resending sets them back."""
    error: Mapped[str | None]
    stored_uids: Mapped[list[str]] = mapped_column(default=list)
    delivered_at: Mapped[float | None]

    report: Mapped[Report] = relationship(back_populates="deliveries")


class Attempt(Table):
    __tablename__ = "attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    delivery_id: Mapped[int] = owner("deliveries.id")
    started_at: Mapped[float]
    ended_at: Mapped[float | None]
    """None if the process died, when objects may have arrived all the same."""
    error: Mapped[str | None]


class Forgotten(Table):
    """All that stays of an erased study: a keyed hash, by which later images of it get no negative."""

    __tablename__ = "forgotten"

    digest: Mapped[str] = mapped_column(primary_key=True)


class Route(Table):
    """Where a sender's reports went when it was last in the settings."""

    __tablename__ = "routes"

    sender_key: Mapped[str] = mapped_column(primary_key=True)
    send_to: Mapped[list[str] | None]


class User(Table):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]


class Login(Table):
    __tablename__ = "logins"

    token_digest: Mapped[str] = mapped_column(primary_key=True)
    user_name: Mapped[str] = owner("users.name")
    seen_at: Mapped[float]


class Node(Table):
    """A running ``serve`` or ``worker``."""

    __tablename__ = "nodes"

    id: Mapped[str] = mapped_column(primary_key=True)
    machine: Mapped[str]
    process: Mapped[str]
    seen_at: Mapped[float]
    settings: Mapped[dict[str, Any]]
    """A digest of each setting on which the nodes must agree."""
    is_ready: Mapped[bool]
    """Whether it can analyze."""
    problem: Mapped[str | None]


class Identity(Table):
    """One row, made with the database."""

    __tablename__ = "identity"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The data directory notes this, so that it is never used with another database."""
    secret: Mapped[str]
    """The key of the keyed hashes."""
