"""Commands for the administrator."""

import getpass
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from ..errors import DamagedError, UserError
from .options import NODE, with_settings

if TYPE_CHECKING:
    from ..database.store import Store
    from ..settings import Settings


def _store(settings: "Settings", create: bool = False) -> "Store":
    from ..upgrade.opening import open_store

    return open_store(settings, create)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="pacs-node.toml")
def init(file: Path) -> None:
    """Write a commented settings file, with no destination."""
    if file.exists():
        raise UserError(f"{file} exists already. Name another file, or remove it first.")
    file.write_bytes(Path(__file__).with_name("template.toml").read_bytes())
    click.echo(f"Wrote {file}. List your senders in it, then run 'pacs-node user NAME', 'check' and 'serve'.")


@click.command()
@with_settings(*NODE)
def check(settings: "Settings") -> None:
    """Test the settings, port, disk, database, bundle and device, and echo each peer."""
    from ..check import run_checks

    failures = 0
    for name, passed, detail in run_checks(settings):
        mark = click.style("ok  ", fg="green") if passed else click.style("FAIL", fg="red")
        click.echo(f"{mark} {name}: {detail}")
        failures += not passed
    if failures:
        raise UserError(f"{failures} check(s) failed.")


@click.command()
@click.argument("study", required=False)
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="How many studies to list.")
@with_settings("data_dir")
def status(settings: "Settings", study: str | None, limit: int) -> None:
    """Show the node's health and its latest studies, or one study's record as JSON."""
    from ..database.overview import Overview, describe_study, problems
    from ..database.tables import State, Study

    store = _store(settings)
    with store.reading() as session:
        if study:
            record = session.get(Study, key := store.find(study))
            try:
                click.echo(json.dumps(describe_study(record) if record else {"state": "receiving"}, indent=2))
            except DamagedError:
                store.mark_damaged(key)
                raise
            return
        overview = Overview(store, session)
        counts, rows = overview.counts(), overview.latest(limit)
    click.echo(f"Health: {'; '.join(problems(store)) or 'ok'}")
    states = [f"{counts[state]} {state}" for state in sorted(get_args(State)) if counts[state]]
    click.echo(f"Studies: {', '.join(states) or 'none'}")
    for row in rows:
        click.echo(f"{row.key}  {row.received}  {row.state:<12}  {row.verdict or '-':<17}  {row.note}".rstrip())


@click.command()
@click.argument("study")
@click.option("--to", metavar="NAME", help="Only this destination.")
@click.option("--analyze-again", is_flag=True, help="Analyze the images anew, and send a new, numbered report.")
@click.option("--yes", is_flag=True, help="Do not ask before a study's first report is sent.")
@with_settings("data_dir", "destinations")
def resend(settings: "Settings", study: str, to: str | None, analyze_again: bool, yes: bool) -> None:
    """Have a study's current report sent again. STUDY is a Study Instance UID or a key from 'status'."""
    from ..deliver import outbox

    store = _store(settings)
    key = store.find(study)
    if analyze_again and to:
        raise UserError(
            "A new report goes to all of the study's destinations, so --to does not go with --analyze-again."
        )

    def queue(confirmed: bool) -> str:
        if not analyze_again:
            return ", ".join(outbox.resend(store, key, to, confirmed))
        outbox.request_analysis(store, key, confirmed)
        return "analysis"

    try:
        queued_for = queue(confirmed=yes)
    except outbox.UnconfirmedError as question:
        # A script may send what was only kept for want of a destination. A pulled study was never meant to go.
        if question.is_pulled or sys.stdin.isatty():
            click.confirm(f"{question} Go on (or give --yes)?", abort=True, err=True)
        queued_for = queue(confirmed=True)
    click.echo(f"Queued for {queued_for}.")
    store.spool.audit("analyze_again" if analyze_again else "resend", user=getpass.getuser(), study=key)


@click.command()
@click.argument("study")
@with_settings("data_dir")
def forget(settings: "Settings", study: str) -> None:
    """Erase a study's images, reports and record, delivered or not."""
    from ..jobs import retention

    store = _store(settings)
    key = store.find(study)
    retention.forget(store, key)
    store.spool.audit("forget", user=getpass.getuser(), study=key)
    click.echo(f"Study {key} is erased. Copies that were delivered are not.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@with_settings("data_dir")
def backup(settings: "Settings", folder: Path) -> None:
    """Copy the data directory and its SQLite database into a new folder, while the node runs."""
    from ..database.backup import back_up

    store = _store(settings)
    back_up(store, folder)
    store.spool.audit("backup", user=getpass.getuser())
    click.echo(f"The backup is in {folder}. It holds patient data, and a node can start from it as its data_dir.")


@click.command()
@click.argument("name")
@click.option("--remove", is_flag=True, help="Remove the user.")
@with_settings("data_dir")
def user(settings: "Settings", name: str, remove: bool) -> None:
    """Add a user of the web console, or set their password."""
    from ..console.users import Users

    users = Users(_store(settings, create=True))
    if remove:
        users.remove(name)
    else:
        users.set_password(name, click.prompt("Password", hide_input=True, confirmation_prompt=True))
    click.echo(f"User {name} is {'removed' if remove else 'set'}.")
