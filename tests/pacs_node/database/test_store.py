"""The database's tables, its address, its backup, and the nodes that share it."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from monai_bundle.interface import Bundle
from pacs_node.database.engine import postgresql_url
from pacs_node.database.nodes import Presence
from pacs_node.database.schema import MIGRATIONS, REVISIONS
from pacs_node.database.tables import Node, Table
from pacs_node.errors import UserError
from pacs_node.settings import Settings
from tests.bench import Bench, stored_in
from tests.peers import run_cli
from tests.studies import healthy, tumor

BUNDLE = Bundle(name="", version="", digest="1")


def test_the_migrations_make_the_tables_that_the_code_declares(tmp_path):
    with stored_in(tmp_path).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []
    assert tuple(sorted(path.name[:4] for path in MIGRATIONS.glob("versions/*.py"))) == REVISIONS


def test_a_database_of_a_later_release_or_another_directory_is_refused(tmp_path):
    stored_in(tmp_path / "one")
    with stored_in(tmp_path / "later").writing("schema") as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    (tmp_path / "one/database").write_text("another")
    for folder, words in (("later", "later release"), ("one", "another database")):
        with pytest.raises(UserError, match=words):
            stored_in(tmp_path / folder)


@pytest.mark.parametrize(
    ("address", "mode"),
    [
        ("127.0.0.1/node", None),
        ("/node?host=/run/postgresql", None),
        ("localhost/node?sslmode=disable", "disable"),
        ("db.invalid/node", "require"),
        ("db.invalid/node?sslmode=prefer", "require"),
        ("localhost/node?hostaddr=192.0.2.1", "require"),
        ("/node?host=localhost,db.invalid", "require"),
        ("db.invalid/node?sslmode=verify-full", "verify-full"),
    ],
)
def test_a_database_off_this_machine_is_reached_only_over_tls(address, mode):
    url = postgresql_url(Settings(database_url=f"postgresql://node@{address}"))
    assert (url.query.get("sslmode"), url.query["connect_timeout"]) == (mode, "10")


def test_a_second_node_with_other_settings_is_refused_by_name_of_the_difference(tmp_path):
    def node(bundle=BUNDLE, **settings):
        return Presence(stored_in(tmp_path, **settings), bundle)

    with node(destinations=["A@127.0.0.1:1"]) as first:
        first.beat()
        with pytest.raises(UserError, match="other settings: destinations, quiet_seconds, bundle"):
            node(BUNDLE.model_copy(update={"digest": "2"}), quiet_seconds=5).beat()
        for other in (node(destinations=["A@127.0.0.1:1"], port=104, device="cpu"), node(bundle=None)):
            with other:
                other.beat()
    node().beat()


def test_a_node_on_another_machine_counts_as_stopped_once_it_is_silent_whatever_its_clock(tmp_path, monkeypatch):
    store = stored_in(tmp_path)
    watcher = Presence(store, None)
    monkeypatch.setattr("pacs_node.database.nodes.SILENT_SECONDS", 0)
    for seen_at, expected in ((1, (["far"], [])), (2, (["far"], [])), (2, ([], ["far"]))):
        with store.writing("nodes") as session:
            session.merge(Node(id="far", machine="other", process="1 1", seen_at=seen_at, settings={}, is_ready=True))
        assert watcher.others() == expected


def test_a_node_carries_on_from_a_backup(bench, pacs, tmp_path, analysis):
    pacs.stop()
    bench.receive(tumor()).wait().receive(healthy("Open"))
    assert run_cli("backup", tmp_path / "copy", "--data-dir", bench.folder).returncode == 0
    assert "new or empty" in run_cli("backup", tmp_path / "copy", "--data-dir", bench.folder).stderr
    assert [path for path in (tmp_path / "copy").rglob("*") if path.stat().st_mode & 0o077] == []
    pacs.start()
    Bench(tmp_path / "copy", analysis, destinations=[pacs.destination]).receive(healthy()).wait()
    assert sorted(pacs.headlines) == ["No tumor detected", "Tumor suspected"]
    assert list(bench.spool.scratch.iterdir()) == []
