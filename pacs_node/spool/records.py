"""What the node remembers of a study. These are stored, so a change here is a change of the spool's format."""

from typing import Literal

from pydantic import BaseModel

from ..analyze.results import Outcome
from ..settings import Verdict

State = Literal["attention", "receiving", "delivering", "delivered", "kept", "out_of_scope", "set_aside"]


class Label(BaseModel):
    """How people know the study. Dropped at the purge."""

    patient_name: str
    patient_id: str
    accession_number: str
    study_date: str


class Delivery(BaseModel):
    destination: str
    state: Literal["pending", "delivered", "superseded", "held"] = "pending"
    queued_at: float
    attempts: int = 0
    error: str | None = None
    stored_uids: list[str] = []
    delivered_at: float | None = None


class Report(BaseModel):
    revision: int
    created_at: float
    verdict: Verdict
    signature: str
    identity: str
    series_uid: str
    sop_instance_uid: str
    deliveries: list[Delivery] = []
    wrong_identity: bool = False
    """The study came again under another patient id or name."""
    purged: bool = False

    @property
    def is_undelivered(self) -> bool:
        return not self.deliveries or any(delivery.state in ("pending", "held") for delivery in self.deliveries)


class Record(BaseModel):
    key: str
    outcome: Outcome
    label: Label | None = None
    senders: list[str] = []
    requests_served: dict[str, str] = {}
    """The kind of each, by its token, so that a job that is repeated does not serve one twice."""
    images: int = 0
    first_image_at: float
    last_image_at: float
    analysis_seconds: float = 0
    closed_at: float | None = None
    """None while images are still expected."""
    set_aside: bool = False
    images_purged: bool = False
    reports: list[Report] = []

    @property
    def deliveries(self) -> list[Delivery]:
        """Those of the current report."""
        return self.reports[-1].deliveries if self.reports else []

    @property
    def state(self) -> State:
        if any(report.wrong_identity and report.deliveries for report in self.reports):
            return "attention"
        if self.closed_at is None:
            return "receiving"
        if any(delivery.state == "pending" for delivery in self.deliveries):
            return "delivering"
        if self.set_aside:
            return "set_aside"
        if not self.reports:
            return "out_of_scope"
        return "delivered" if any(delivery.state == "delivered" for delivery in self.deliveries) else "kept"
