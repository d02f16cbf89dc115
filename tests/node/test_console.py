import json
import re

import pytest

from pacs_node.console.app import create_app
from pacs_node.console.users import Users
from pacs_node.spool.locks import hold_lock
from tests.studies import healthy, tumor

PASSWORD = "a long enough password"


@pytest.fixture
def client(bench):
    Users(bench.spool).set_password("admin", PASSWORD)
    return create_app(bench.settings, bench.spool).test_client()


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
    Users(bench.spool).set_password("admin", PASSWORD + "!")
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
    client = create_app(bench.settings, bench.spool).test_client()
    assert client.get("/health").json["problems"] == ["no worker is ready"]
    with hold_lock(bench.spool.ready_lock):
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
