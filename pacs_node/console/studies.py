"""The console's pages about studies. Every view and every change is audited."""

import io
import time
from pathlib import Path
from typing import get_args

import pydicom
from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from PIL import Image
from sqlalchemy.orm import Session

from monai_bundle.interface import Verdict

from ..database.overview import GONE, Overview, problems
from ..database.results import load_result
from ..database.store import Store
from ..database.tables import State, Study
from ..deliver import outbox
from ..errors import DamagedError, UserError
from ..report import wording
from ..spool.entries import STUDY_KEY

PAGE_ROWS = 50
MAX_PAGE = 1_000_000


def study_pages(store: Store) -> Blueprint:
    """The list of studies, a study's page and its buttons."""
    pages = Blueprint("studies", __name__)
    pages.add_app_template_global(wording, "wording")  # type: ignore[arg-type]
    pages.add_app_template_filter(lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)), "clock")
    pages.add_app_template_filter(lambda name: name.replace("_", " ").capitalize(), "words")

    def audit(event: str, **details: object) -> None:
        store.spool.audit(event, user=current_user.name, address=request.remote_addr, **details)

    def opened(session: Session, key: str) -> Study:
        return (session.get(Study, key) if STUDY_KEY.fullmatch(key) else None) or abort(404)

    def key_images(study: Study) -> list[Path]:
        return sorted(store.spool.report_folder(study.key, len(study.reports)).glob("key_image-*.dcm"))

    @pages.get("/")
    def listing() -> ResponseReturnValue:
        filters = {"state": get_args(State), "verdict": get_args(Verdict)}
        state, verdict = (request.args[name] if request.args.get(name) in filters[name] else None for name in filters)
        page = min(max(request.args.get("page", 1, int), 1), MAX_PAGE)
        with store.reading() as session:
            overview = Overview(store, session)
            rows, counts = overview.worklist(state, verdict, (page - 1) * PAGE_ROWS, PAGE_ROWS), overview.counts()
        total = sum(counts[one] for one in filters["state"])
        audit("view_list", studies=[row.key for row in rows])
        return render_template(
            "studies.html",
            rows=rows,
            filters=filters,
            counts=counts,
            total=total,
            chosen={"state": state, "verdict": verdict},
            page=page,
            more=min(counts[one] if one else total for one in (state, verdict)) > page * PAGE_ROWS,
            problems=problems(store),
        )

    @pages.get("/studies/<key>")
    def study(key: str) -> ResponseReturnValue:
        with store.reading() as session:
            record = opened(session, key)
            audit("view_study", study=key)
            try:
                result = load_result(record)
            except DamagedError as error:
                store.mark_damaged(key)
                flash(str(error))
                return redirect(url_for("studies.listing"))
            return render_template(
                "study.html",
                study=record,
                state="receiving" if store.spool.is_open(key) and record.state != "attention" else record.state,
                result=result,
                pictures=len(key_images(record)),
                problem_of=lambda delivery: (
                    delivery.error if store.settings.destination(delivery.destination) else GONE
                ),
            )

    @pages.get("/studies/<key>/key-image/<int:index>")
    def key_image(key: str, index: int) -> ResponseReturnValue:
        with store.reading() as session:
            paths = key_images(opened(session, key))[index : index + 1] or abort(404)
        audit("view_image", study=key)
        png = io.BytesIO()
        Image.fromarray(pydicom.dcmread(paths[0]).pixel_array).save(png, "PNG", compress_level=1)
        return Response(png.getvalue(), mimetype="image/png")

    @pages.post("/studies/<key>/<any(resend, analyze_again):action>")
    def act(key: str, action: str) -> ResponseReturnValue:
        with store.reading() as session:
            opened(session, key)
        confirmed = "confirmed" in request.form
        try:
            if action == "resend":
                flash(f"Queued for {', '.join(outbox.resend(store, key, confirmed=confirmed))}.")
            else:
                outbox.request_analysis(store, key, confirmed)
                flash("Queued for analysis.")
            audit(action, study=key)
        except outbox.UnconfirmedError as question:
            return render_template("confirm.html", question=question, key=key)
        except UserError as error:
            flash(str(error))
        return redirect(url_for("studies.study", key=key))

    return pages
