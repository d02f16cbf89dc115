"""Queueing deliveries, and the one gate through which each leaves."""

import time
from collections.abc import Iterable, Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from ..database.results import load_result
from ..database.store import Store
from ..database.tables import Delivery, Route, Study
from ..errors import UserError
from ..spool.entries import AGAIN, ANYONE, PULL, PULL_FAILED, list_names
from ..spool.senders import routes


class UnconfirmedError(UserError):
    """No report of the study has ever left the node, and the user has not confirmed that one may."""

    def __init__(self, names: Iterable[str], is_pulled: bool) -> None:
        super().__init__(f"No report of this study has been sent yet. This sends one to {', '.join(names)}.")
        self.is_pulled = is_pulled


def may_leave(store: Store, delivery: Delivery) -> bool:
    """Whether a report is known to be still the study's result, and still its patient's. Asked before each object.

    Whatever reopens a study lies in the inbox until the study has been closed again, and closing ends the deliveries
    of a report that no longer holds.
    """
    report = delivery.report
    return (
        delivery.state == "pending"
        and report is report.study.reports[-1]
        and not report.wrong_identity
        and report.study.closed_at is not None
        and not store.spool.is_open(report.study_key)
    )


def queue_where_wanted(
    store: Store, session: Session, study: Study, waiting_since: Mapping[str, float] | None = None
) -> None:
    """Queue the current report for each destination that should have it, and neither has it nor waits for it."""
    report = study.reports[-1]
    served = {delivery.destination for delivery in report.deliveries if delivery.state in ("pending", "delivered")}
    for name in () if report.purged else _wanted_by(store, session, study, study.senders):
        if name not in served:
            queued_at = (waiting_since or {}).get(name, time.time())
            report.deliveries.append(Delivery(destination=name, state="pending", queued_at=queued_at, attempts=0))


def _wanted_by(store: Store, session: Session, study: Study, senders: Iterable[str]) -> list[str]:
    """Whoever got an earlier report gets the one that replaces it, whatever the routes and the verdict."""
    report = study.reports[-1]
    informed = {one.destination for earlier in study.reports[:-1] for one in earlier.deliveries if one.attempts}
    former = {route.sender_key: route.send_to for route in session.scalars(select(Route))}
    routed = [] if study.out_of_scope else routes(store.settings, senders, former)
    names = [destination.name for destination in routed if report.verdict in destination.verdicts]
    return [*names, *sorted(name for name in informed if name not in names and store.settings.destination(name))]


def resend(store: Store, key: str, to: str | None = None, confirmed: bool = False) -> list[str]:
    """Send the current report's bytes again, to one destination or to all that today's settings give it."""
    if to and not store.settings.destination(to):
        raise UserError(f"There is no destination named '{to}' in the settings.")
    with store.writing(key) as session:
        study = _with_current_report(session.get(Study, key))
        senders = [ANYONE if sender in (PULL, PULL_FAILED) else sender for sender in study.senders]
        names = [to] if to else _wanted_by(store, session, study, senders)
        if not names:
            raise UserError("No destination in the settings takes this report.")
        _confirm_first_sending(study, names, confirmed)
        pending = {delivery.destination: delivery for delivery in study.deliveries if delivery.state == "pending"}
        gone = [delivery for name, delivery in pending.items() if not store.settings.destination(name)]
        for delivery in gone:
            delivery.state = "superseded"
        for name in names:
            if name in pending:
                pending[name].failures = 0  # it is tried now, and its wait still counts from the first queueing
            else:
                queued_at = min((delivery.queued_at for delivery in gone), default=time.time())
                study.deliveries.append(Delivery(destination=name, state="pending", queued_at=queued_at))
        study.refresh_state()
    return names


def request_analysis(store: Store, key: str, confirmed: bool = False) -> None:
    """Have a study analyzed anew, and a new report issued."""
    if not list_names(store.spool.images / key) and not store.spool.is_open(key):
        raise UserError("The study's images are past their retention time. Send them again first.")
    with store.reading() as session:
        study = session.get(Study, key)
        if study and study.reports:
            _confirm_first_sending(study, _wanted_by(store, session, study, study.senders), confirmed)
    store.spool.request(key, AGAIN)


def _with_current_report(study: Study | None) -> Study:
    if not study or not study.reports:
        raise UserError("The study has no report.")
    if study.out_of_scope and not study.informed:
        raise UserError("The study is out of scope, so nothing is sent.")
    report, result = study.reports[-1], load_result(study)
    if report.purged:
        raise UserError("The report is past its retention time. Send the study again, then analyze it again.")
    if report.wrong_identity or report.signature != result.signature:
        raise UserError("The study's result has changed since its last report, so that is not sent again.")
    return study


def _confirm_first_sending(study: Study, names: list[str], confirmed: bool) -> None:
    if names and not confirmed and not any(report.deliveries for report in study.reports):
        raise UnconfirmedError(names, is_pulled=set(study.senders) <= {PULL, PULL_FAILED})
