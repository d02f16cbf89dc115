"""Commands for the administrator."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import UserError
from .options import NODE, with_settings

if TYPE_CHECKING:
    from ..settings import Settings
    from ..spool.layout import Spool


def _spool(settings: "Settings") -> "Spool":
    from ..spool.layout import Spool

    return Spool(settings.data_dir, create=False)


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
    """Test the settings, port, disk, bundle and device, and echo each peer."""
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
    from ..spool.overview import Overview, problems

    spool = _spool(settings)
    if study:
        record = spool.read_record(spool.find(study))
        click.echo(record.model_dump_json(indent=2, exclude={"label"}) if record else '{"state": "receiving"}')
        return
    rows = Overview(spool).rows()
    click.echo(f"Health: {'; '.join(problems(spool, settings)) or 'ok'}")
    counts = (f"{sum(row.state == state for row in rows)} {state}" for state in sorted({row.state for row in rows}))
    click.echo(f"Studies: {', '.join(counts) or 'none'}")
    for row in sorted(rows, key=lambda row: (row.state != "attention", -row.last_image_at))[:limit]:
        click.echo(f"{row.key}  {row.received}  {row.state:<12}  {row.verdict or '-':<17}  {row.note}".rstrip())


@click.command()
@click.argument("study")
@click.option("--to", metavar="NAME", help="Only this destination.")
@click.option("--analyze-again", is_flag=True, help="Analyze the images anew, and send a new, numbered report.")
@with_settings("data_dir", "destinations")
def resend(settings: "Settings", study: str, to: str | None, analyze_again: bool) -> None:
    """Have a study's current report sent again. STUDY is a Study Instance UID or a key from 'status'."""
    from ..deliver import outbox

    spool = _spool(settings)
    key = spool.find(study)
    if analyze_again and to:
        raise UserError(
            "A new report goes to all of the study's destinations, so --to does not go with --analyze-again."
        )
    if analyze_again:
        spool.request_analysis(key)
        click.echo("Queued for analysis.")
    else:
        click.echo(f"Queued for {', '.join(outbox.resend(spool, settings, key, to))}.")
    spool.audit("analyze_again" if analyze_again else "resend", user=getpass.getuser(), study=key)


@click.command()
@click.argument("study")
@with_settings("data_dir")
def forget(settings: "Settings", study: str) -> None:
    """Erase a study's images, reports and record, delivered or not."""
    from ..spool import retention

    spool = _spool(settings)
    key = spool.find(study)
    retention.forget(spool, key)
    spool.audit("forget", user=getpass.getuser(), study=key)
    click.echo(f"Study {key} is erased. Copies that were delivered are not.")


@click.command()
@click.argument("name")
@click.option("--remove", is_flag=True, help="Remove the user.")
@with_settings("data_dir")
def user(settings: "Settings", name: str, remove: bool) -> None:
    """Add a user of the web console, or set their password."""
    from ..console.users import Users
    from ..spool.layout import Spool

    users = Users(Spool(settings.data_dir))
    if remove:
        users.remove(name)
    else:
        users.set_password(name, click.prompt("Password", hide_input=True, confirmation_prompt=True))
    click.echo(f"User {name} is {'removed' if remove else 'set'}.")
