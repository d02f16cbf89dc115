"""The console and the OHIF viewer in Chromium. Set SCREENSHOTS to a folder to keep pictures of the pages."""

import json
import os
import re
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from pacs_node.console.server import serving_console
from pacs_node.console.users import Users
from tests.bench import Bench
from tests.peers import Orthanc, free_port, program, required, wait_for
from tests.studies import ROOT, encoded, enhanced, healthy, localizer, tumor

OHIF = Path(os.environ.get("OHIF_DIST", ROOT / "build/ohif/package/dist"))
LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--enable-unsafe-swiftshader",
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=LOOPBACK_ONLY)


@pytest.fixture
def page(browser):
    with browser.new_context(
        viewport={"width": 1400, "height": 860}, service_workers="block", ignore_https_errors=True
    ) as context:
        page = context.new_page()
        page.set_default_timeout(30_000)
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(error.stack))
        yield page


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def test_an_administrator_logs_in_over_tls_reads_a_study_and_uses_both_buttons(page, make_bench, pacs, certificates):
    console = {"port": free_port(), "certificate": certificates / "node.pem", "key": certificates / "node.key"}
    bench = make_bench(destinations=[pacs.destination], console=console)
    bench.receive(localizer("Ill") + tumor("Ill")).wait().receive(healthy("Well") + healthy("Half")[:20]).wait()
    Users(bench.store).set_password("admin", "a long enough password")
    hosts = set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    with serving_console(bench.store):
        page.goto(f"https://127.0.0.1:{console['port']}/")
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill("a long enough password")
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("td .verdict").first).to_have_text("Tumor suspected")
        screenshot(page, "console-list")
        page.locator("td .verdict").first.click()
        for words in ("skipped, localizer", "pacs: delivered", "Timings"):
            expect(page.locator("main")).to_contain_text(words)
        expect(page.get_by_alt_text("Key image 1")).to_have_js_property("naturalWidth", 640)
        screenshot(page, "console-study")
        for button, reports in (("Resend", 4), ("Analyze again", 5)):
            page.get_by_role("button", name=button).click()
            expect(page.get_by_role("status")).to_contain_text(
                "Queued for pacs" if button == "Resend" else "Queued for analysis"
            )
            bench.wait(3)
            assert len(pacs.reports) == reports
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_role("heading")).to_have_text("Log in")
    assert (hosts, page.errors) == ({f"127.0.0.1:{console['port']}"}, [])


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    required((OHIF / "index.html").exists(), "OHIF is not unpacked: .ci/run shows how")
    with Orthanc().running(tmp_path_factory.mktemp("viewer")) as server:
        yield server


@pytest.fixture
def open_in_ohif(page, orthanc, tmp_path, analysis):
    """Store a study and its report in Orthanc, and open the report. The viewer is served at Orthanc's origin."""
    roots = dict.fromkeys(("qidoRoot", "wadoRoot"), f"{orthanc.url}/dicom-web")
    source = {"namespace": "@ohif/extension-default.dataSourcesModule.dicomweb", "sourceName": "orthanc"}
    config = {
        "routerBasename": "/",
        "extensions": [],
        "modes": [],
        "showStudyList": True,
        "investigationalUseDialog": {"option": "never"},
        "defaultDataSourceName": "orthanc",
        "dataSources": [
            source
            | {
                "configuration": roots
                | {"imageRendering": "wadors", "thumbnailRendering": "wadors", "enableStudyLazyLoad": True}
            }
        ],
    }

    def serve(route):
        name = route.request.url.removeprefix(f"{orthanc.url}/").partition("?")[0]
        if name in ("app-config.js", "init-service-worker.js"):
            route.fulfill(
                body=f"window.config = {json.dumps(config)}" if name == "app-config.js" else "",
                content_type="text/javascript",
            )
        else:
            route.fulfill(path=OHIF / name if (OHIF / name).is_file() else OHIF / "index.html")

    def open_report(images):
        for image in images:
            orthanc.upload(encoded(image))
        bench = Bench(tmp_path / "data", analysis, destinations=[orthanc.address]).receive(images).wait()
        page.context.route(re.compile(f"{re.escape(orthanc.url)}/(?!dicom-web)"), serve)
        page.add_init_script("localStorage.setItem('shownTours', JSON.stringify(['basicViewerTour']))")
        page.goto(f"{orthanc.url}/viewer?StudyInstanceUIDs={bench.result.study_uid}")
        expect(page.locator("[data-cy=viewport-pane]")).to_contain_text("W:")  # the first image is on the screen
        page.wait_for_load_state("networkidle")
        page.locator("[data-cy=study-browser-thumbnail-no-image]").dblclick()
        return bench.result

    return open_report


@pytest.mark.parametrize(
    ("verdict", "images"),
    [
        ("No tumor detected", lambda: healthy("Well")),
        ("Indeterminate", lambda: healthy("Half")[:20]),
        ("Not analyzed", lambda: localizer("Scout")),
    ],
)
def test_ohif_shows_a_report_without_findings_as_text(page, open_in_ohif, verdict, images):
    open_in_ohif(images())
    viewport = page.locator("[data-cy=viewport-pane]")
    expect(viewport).to_contain_text(f"{verdict}.")
    expect(viewport).to_contain_text("Research use only, not a diagnosis.")
    screenshot(page, f"ohif-{verdict}")
    assert page.errors == []


@pytest.mark.parametrize("kind", ["Glioblastoma", "Enhanced"])
def test_ohif_draws_the_box_on_the_right_slice(page, open_in_ohif, kind):
    images = tumor(kind)
    (finding,) = open_in_ohif(images if kind != "Enhanced" else [enhanced(images[::2] + images[1::2])]).findings
    page.get_by_role("button", name="No", exact=True).click()  # do not track the measurements
    drawing = page.locator("[data-cy=viewport-pane] svg.svg-layer")
    heights = cycle((850, 860))

    def redrawn():  # OHIF can render the slice before it adds the box, and then shows that only at its next render
        page.set_viewport_size({"width": 1400, "height": next(heights)})
        with suppress(AssertionError):
            expect(drawing).to_contain_text("Tumor suspected", timeout=2000)
            return True

    wait_for(redrawn, 60)
    expect(drawing.locator("path, polyline, rect").first).to_be_attached()
    shown = page.evaluate("""() => {
        const {viewportGridService, cornerstoneViewportService} = window.services;
        const id = viewportGridService.getActiveViewportId();
        return cornerstoneViewportService.getCornerstoneViewport(id).getCurrentImageId();
    }""")
    assert shown.endswith(f"/instances/{finding.image.sop_instance_uid}/frames/{finding.image.frame or 1}")
    screenshot(page, f"ohif-{kind}")
    assert page.errors == []
