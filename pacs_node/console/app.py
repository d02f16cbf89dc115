"""The console's Flask application: its protections, the login, and the two endpoints that need none."""

import secrets
from datetime import timedelta

from flask import Flask, Response, flash, jsonify, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_login import LoginManager, current_user, login_user, logout_user
from flask_wtf import CSRFProtect
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ..database.overview import problems
from ..database.store import Store
from .metrics import NodeCollector
from .studies import study_pages
from .users import IDLE_SECONDS, Users

OPEN_ENDPOINTS = ("login", "health", "metrics", "static")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self'; style-src 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(store: Store) -> Flask:
    """Every page needs a login, and every change a CSRF token."""
    settings, spool = store.settings, store.spool
    app = Flask(__name__)
    app.config.update(
        SECRET_KEY=secrets.token_bytes(32),  # a restart ends all sessions
        SESSION_COOKIE_NAME="pacs_node_session",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=bool(settings.console and settings.console.certificate),
        PERMANENT_SESSION_LIFETIME=timedelta(seconds=IDLE_SECONDS),
        MAX_CONTENT_LENGTH=16_384,
    )
    users = Users(store)
    CSRFProtect(app)
    LoginManager(app).user_loader(users.by_token)
    limiter = app.extensions["login_limiter"] = Limiter(get_remote_address, app=app, storage_uri="memory://")
    app.register_blueprint(study_pages(store))

    @app.before_request
    def require_login() -> ResponseReturnValue | None:
        return (
            None if request.endpoint in OPEN_ENDPOINTS or current_user.is_authenticated else redirect(url_for("login"))
        )

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.route("/login", methods=["GET", "POST"])
    @limiter.limit("10 per 5 minutes", methods=["POST"], deduct_when=lambda response: response.status_code == 401)
    def login() -> ResponseReturnValue:
        if request.method == "GET":
            return render_template("login.html", has_users=bool(users.names()))
        name = request.form.get("name", "")
        if user := users.log_in(name, request.form.get("password", "")):
            session.permanent = True
            login_user(user)
            spool.audit("login", user=name, address=request.remote_addr)
            return redirect(url_for("studies.listing"))
        # An unknown name may be a password typed into the wrong field.
        spool.audit("login_failed", user=name if name in users.names() else None, address=request.remote_addr)
        flash("The name or the password is wrong.")
        return render_template("login.html", has_users=bool(users.names())), 401

    @app.post("/logout")
    def logout() -> ResponseReturnValue:
        users.log_out(current_user.token)
        logout_user()
        return redirect(url_for("login"))

    @app.get("/health")
    def health() -> ResponseReturnValue:
        found = problems(store)
        return jsonify(healthy=not found, problems=found), 503 if found else 200

    @app.get("/metrics")
    def metrics() -> ResponseReturnValue:
        return Response(generate_latest(NodeCollector(store)), content_type=CONTENT_TYPE_LATEST)

    return app
