import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from pacs_node import settings as models
from pacs_node.errors import UserError
from pacs_node.settings import Settings
from pacs_node.settings_file import load_settings
from pacs_node.spool.entries import ANYONE
from pacs_node.spool.senders import routes
from tests.studies import ROOT

TEXT = '# Größe\naet = "NODE"\nport = 104\ndata_dir = "données"\n[limits]\nassociations = 5\n'
SENDER = '[[senders]]\naet = "MR"\naddress = "192.0.2.0/24"\n'


def load(text, encoding="utf-8", **flags):
    Path("etc").mkdir(exist_ok=True)
    Path("etc/node.toml").write_bytes(text.encode(encoding))
    return load_settings(Path("etc/node.toml"), **flags)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_works(encoding):
    settings = load(TEXT.replace("\n", "\r\n"), encoding)
    assert (settings.aet, settings.data_dir) == ("NODE", Path("etc/données").resolve())


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    for name, value in {"PORT": "105", "AET": "ENV", "LIMITS__OBJECT_MB": "7"}.items():
        monkeypatch.setenv(f"PACS_NODE_{name}", value)
    settings = load(TEXT, port=106, quiet_seconds=None)
    assert (settings.port, settings.aet, settings.quiet_seconds) == (106, "ENV", 600)
    assert (settings.limits.object_mb, settings.limits.associations) == (7, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("quiet_secs = 5", "Unknown setting 'quiet_secs'"),
        (SENDER + "quite = 1", r"Unknown setting 'senders\[1\].quite'"),
        ("port = 70000", "Setting 'port'"),
        ("quiet_seconds = nan", "Setting 'quiet_seconds'"),
        ("port = ", "not valid TOML"),
        ('aet = "A_TITLE_THAT_IS_TOO_LONG"', "1 to 16"),
        ('host = "0.0.0.0"', "allowed senders"),
        (SENDER + 'send_to = ["nowhere"]', "'nowhere'"),
        (SENDER + 'send_to = ["PACS@host:99999"]', "port"),
        ('destinations = ["PACS:104"]', "AET@HOST:PORT"),
        ('[[destinations]]\nname = "web"\nurl = "http://pacs.example/dicom-web"', "https"),
        ('[console]\nhost = "0.0.0.0"', "certificate"),
        ("[tls]\nlisten = true", "authorities"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(text, message):
    with pytest.raises(UserError, match=message) as error:
        load(text)
    assert "\n" not in str(error.value)


def test_the_node_leaves_loopback_only_for_a_listed_sender():
    assert (Settings().listen_address, load(SENDER).listen_address) == ("127.0.0.1", "0.0.0.0")


def test_a_destination_that_a_sender_names_gets_no_other_senders_studies():
    address = {"aet": "PACS", "host": "127.0.0.1", "port": 104}
    settings = Settings(
        senders=[{"aet": "A", "address": "127.0.0.1", "send_to": ["site"]}, {"aet": "B", "address": "127.0.0.1"}],
        destinations=[
            address | {"name": "site"},
            address | {"name": "main"},
            address | {"name": "all", "all_senders": True},
        ],
    )
    names = [[d.name for d in routes(settings, [key], {})] for key in (*(s.key for s in settings.senders), ANYONE)]
    assert names == [["site", "all"], ["main", "all"], ["main", "all"]]


def test_the_commented_out_examples_of_the_template_are_valid():
    template = (ROOT / "pacs_node/cli/template.toml").read_text()
    assert load(template).destinations == ()
    assert len(load(re.sub(r"(?m)^# (\[\[|\w+ = )", r"\1", template)).destinations) == 1


def test_the_reference_names_every_setting():
    reference = (ROOT / "docs/settings.md").read_text()
    sections = [value for value in vars(models).values() if isinstance(value, type) and issubclass(value, BaseModel)]
    assert [name for section in sections for name in section.model_fields if f"`{name}`" not in reference] == []
