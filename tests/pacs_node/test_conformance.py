"""The tables of the conformance statement, held against the code."""

import re

import pydicom
import pytest

from monai_bundle.interface import PIXEL_CLASSES
from pacs_node.pull.query import FIND
from pacs_node.pull.retrieve import CLASSES_IN_MR_SERIES, GET, MOVE
from pacs_node.receive.listener import Listener
from pacs_node.receive.upload import CANNOT_UNDERSTAND, OUT_OF_RESOURCES, SUCCESS
from pacs_node.report.simpler import SR_CLASSES
from tests.studies import ROOT, tumor

SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/conformance.md").read_text().split("\n## "))


def uids(section):
    return re.findall(r"\| ([\d.]+) \|$", SECTIONS[section], re.M)


def test_the_accepted_classes_and_syntaxes(bench):
    with Listener(bench.settings, bench.spool) as listener:
        contexts, ae = listener.server.contexts, listener.server.ae
    assert sorted(uids("Classes accepted")) == sorted(context.abstract_syntax for context in contexts)
    assert all(context.transfer_syntax == uids("Transfer syntaxes accepted") for context in contexts)
    for value in (
        f"| {ae.maximum_pdu_size >> 20} MiB |",
        f"| {bench.settings.limits.associations}, ",
        f"`{ae.ae_title}`",
    ):
        assert value in SECTIONS["Associations"]


@pytest.mark.parametrize(
    ("section", "classes"),
    [("Classes analyzed", PIXEL_CLASSES), ("Classes proposed by pull", (FIND, GET, MOVE, *CLASSES_IN_MR_SERIES))],
)
def test_the_classes_read(section, classes):
    assert uids(section) == list(classes)


def test_the_classes_created(make_bench, pacs):
    bench = make_bench(destinations=[pacs.destination | {"outputs": ["segmentation"]}]).receive(tumor()).wait()
    written = {pydicom.dcmread(path).SOPClassUID for path in bench.spool.reports.rglob("*.dcm")}
    assert set(uids("Classes created")) == written | set(SR_CLASSES.values())


def test_the_statuses():
    listed = re.findall(r"^\| ([0-9A-F]{4}) \|", SECTIONS["Statuses"], re.M)
    assert [int(code, 16) for code in listed] == [SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND]
