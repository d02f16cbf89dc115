"""The console's pages about studies. Every view and every change is audited."""

import io
import time
from collections import Counter
from pathlib import Path
from typing import get_args

import pydicom
from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from PIL import Image

from ..deliver import outbox
from ..errors import UserError
from ..report import wording
from ..settings import Settings, Verdict
from ..spool.layout import STUDY_KEY, Spool
from ..spool.overview import Overview, Row, problems
from ..spool.records import Record, State

PAGE_ROWS = 50


def _urgency(row: Row) -> tuple[bool, bool, float]:
    return row.verdict != "tumor_suspected", row.state != "attention", -row.last_image_at


def _key_images(spool: Spool, record: Record) -> list[Path]:
    return sorted(spool.report_folder(record.key, len(record.reports)).glob("key_image-*.dcm"))


def study_pages(settings: Settings, overview: Overview) -> Blueprint:
    pages, spool = Blueprint("studies", __name__), overview.spool
    pages.add_app_template_global(wording, "wording")  # type: ignore[arg-type]
    pages.add_app_template_filter(lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)), "clock")
    pages.add_app_template_filter(lambda name: name.replace("_", " ").capitalize(), "words")

    def audit(event: str, **details: object) -> None:
        spool.audit(event, user=current_user.name, address=request.remote_addr, **details)

    def opened(key: str, event: str) -> Record:
        record = (spool.read_record(key) if STUDY_KEY.fullmatch(key) else None) or abort(404)
        audit(event, study=key)
        return record

    @pages.get("/")
    def listing() -> ResponseReturnValue:
        rows, state = overview.rows(), request.args.get("state")
        verdict = request.args.get("verdict")
        chosen = sorted(
            (row for row in rows if state in (None, row.state) and verdict in (None, row.verdict)), key=_urgency
        )
        page = max(request.args.get("page", 1, int), 1)
        shown = chosen[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]
        audit("view_list", studies=[row.key for row in shown])
        return render_template(
            "studies.html",
            rows=shown,
            filters={"state": get_args(State), "verdict": get_args(Verdict)},
            counts=Counter[object](row.state for row in rows) + Counter[object](row.verdict for row in rows),
            total=len(rows),
            chosen={"state": state, "verdict": verdict},
            page=page,
            more=len(chosen) > page * PAGE_ROWS,
            problems=problems(spool, settings),
        )

    @pages.get("/studies/<key>")
    def study(key: str) -> ResponseReturnValue:
        record = opened(key, "view_study")
        return render_template(
            "study.html", record=record, outcome=record.outcome, pictures=len(_key_images(spool, record))
        )

    @pages.get("/studies/<key>/key-image/<int:index>")
    def key_image(key: str, index: int) -> ResponseReturnValue:
        paths = _key_images(spool, opened(key, "view_image"))[index : index + 1] or abort(404)
        png = io.BytesIO()
        Image.fromarray(pydicom.dcmread(paths[0]).pixel_array).save(png, "PNG", compress_level=1)
        return Response(png.getvalue(), mimetype="image/png")

    @pages.post("/studies/<key>/<any(resend, analyze_again):action>")
    def act(key: str, action: str) -> ResponseReturnValue:
        opened(key, action)
        try:
            if action == "resend":
                flash(f"Queued for {', '.join(outbox.resend(spool, settings, key))}.")
            else:
                spool.request_analysis(key)
                flash("Queued for analysis. A new report will follow.")
        except UserError as error:
            flash(str(error))
        return redirect(url_for("studies.study", key=key))

    return pages
