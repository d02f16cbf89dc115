import json
import re
import socket
from contextlib import ExitStack

import pytest
import requests
from sqlalchemy import update

from pacs_node.console.app import create_app
from pacs_node.console.server import serving_console
from pacs_node.console.users import Users
from pacs_node.database.nodes import Presence
from pacs_node.database.tables import Login
from pacs_node.spool.entries import PULL
from tests.peers import free_port
from tests.studies import healthy, tumor

PASSWORD = "a long enough password"


@pytest.fixture
def client(bench):
    Users(bench.store).set_password("admin", PASSWORD)
    return create_app(bench.store).test_client()


def post(client, path, **form):
    token = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/login").text)[1]
    return client.post(path, data=form | {"csrf_token": token})


def log_in(client, password=PASSWORD):
    return post(client, "/login", name="admin", password=password).status_code


def test_every_page_needs_a_login_and_every_change_a_token(bench, client, pacs):
    study = f"/studies/{bench.receive(tumor()).wait().record.key}"
    assert {client.get(path).location for path in ("/", study, f"{study}/key-image/0")} == {"/login"}
    assert post(client, f"{study}/resend").location == "/login"
    assert (log_in(client, "wrong"), log_in(client)) == (401, 302)
    assert client.get(f"{study}/key-image/0").mimetype == "image/png"
    assert [client.get(path).status_code for path in (f"{study}/key-image/1", "/studies/..")] == [404, 404]
    assert [client.post(f"{study}/{action}").status_code for action in ("resend", "analyze_again")] == [400, 400]
    assert len(bench.wait().record.reports) == len(pacs.reports) == 1


def test_guessing_is_cut_off(client):
    assert [log_in(client, "wrong") for _ in range(11)] + [log_in(client)] == [401] * 10 + [429] * 2


def test_a_new_password_ends_the_session(bench, client):
    log_in(client)
    Users(bench.store).set_password("admin", PASSWORD + "!")
    assert client.get("/").location == "/login"


def test_suspected_studies_come_first_header_text_stays_text_and_views_are_audited(bench, client):
    bench.receive(tumor(PatientName="<script>x</script>", SeriesDescription="<img src=x>")).wait()
    key = bench.record.key
    bench.receive(healthy("Later")).wait()
    log_in(client)
    assert "SAMPLE-ONE" not in client.get("/?verdict=no_tumor_detected").text
    listing, page = client.get("/").text, client.get(f"/studies/{key}").text
    assert listing.index("SAMPLE-ONE") < listing.index("SAMPLE-LATER")
    assert "&lt;script&gt;" in listing and "&lt;img src=x&gt;" in page and "<script" not in listing + page
    (trail,) = bench.spool.audit_folder.iterdir()
    last = json.loads(trail.read_text().splitlines()[-1])
    assert (last["event"], last["user"], last["study"]) == ("view_study", "admin", key)


def test_health_fails_on_a_dead_worker_or_an_old_report_and_metrics_name_nobody(make_bench, pacs):
    bench = make_bench(destinations=[pacs.destination], delivery={"overdue_seconds": 1e-3})
    client = create_app(bench.store).test_client()
    assert client.get("/health").json["problems"] == ["no worker is ready"]
    with Presence(bench.store, None) as worker:
        worker.announce(is_ready=True, problem=None)
        assert client.get("/health").status_code == 200
        pacs.stop()
        bench.receive(tumor()).wait()
        assert client.get("/health").status_code == 503
        metrics = client.get("/metrics").text
    for line in (
        'pending_deliveries{destination="pacs"} 1.0',
        'verdicts{verdict="tumor_suspected"} 1.0',
        "ready_workers 1.0",
    ):
        assert f"pacs_node_{line}" in metrics
    assert "sample" not in metrics.lower()


@pytest.mark.parametrize("ending", ["log out", "idle"])
def test_a_login_ends_on_the_server_so_a_kept_cookie_opens_nothing(bench, client, ending):
    log_in(client)
    cookie = client.get_cookie("pacs_node_session").value
    if ending == "log out":
        post(client, "/logout")
    else:
        with bench.store.writing("users") as session:
            session.execute(update(Login).values(seen_at=Login.seen_at - 31 * 60))
    client.set_cookie("pacs_node_session", cookie)  # as the late answer to a slow tab would
    assert client.get("/").location == "/login"


def test_silent_and_half_started_connections_hold_up_no_one(make_bench, certificates):
    port = free_port()
    bench = make_bench(
        console={"port": port, "certificate": certificates / "node.pem", "key": certificates / "node.key"}
    )
    with serving_console(bench.store), ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(40)]
        for connection in silent[::2]:
            connection.sendall(b"\x16\x03\x01")
        assert requests.get(f"https://127.0.0.1:{port}/login", verify=certificates / "ca.pem", timeout=8).ok


def test_resend_asks_before_a_first_sending(bench, client, pacs):
    study = f"/studies/{bench.receive(healthy(), PULL).wait().record.key}"
    log_in(client)
    assert "Send a first report?" in post(client, f"{study}/resend").text
    assert bench.wait().record.state == "kept"
    post(client, f"{study}/resend", confirmed="")
    assert bench.wait().record.state == "delivered"


def test_a_study_is_listed_and_counted_as_receiving_as_soon_as_an_image_comes(bench, client):
    bench.receive(tumor() + healthy("Well")).wait().receive(healthy()[:1] + healthy("New")[:1])
    log_in(client)
    receiving, delivered = (client.get(f"/?state={state}").text for state in ("receiving", "delivered"))
    assert "SAMPLE-ONE" in receiving and "Not yet" in receiving and "SAMPLE-WELL" not in receiving
    assert "SAMPLE-WELL" in delivered and "SAMPLE-ONE" not in delivered
    assert "Receiving <b>2</b>" in delivered and "Delivered <b>1</b>" in delivered
