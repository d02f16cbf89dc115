"""The entry point: ``pacs-node``."""

import logging
import os
import sys

import click

from .. import __version__
from ..errors import UserError
from ..logs import configure_logging, describe
from . import administration, analysis, running


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="pacs-node")
def commands() -> None:
    """Analyze brain MRI studies for tumors, and send DICOM structured reports. Research use only."""


for module in (running, analysis, administration):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            commands.add_command(command)


def main() -> None:
    """Run a command. A mistake ends in one line, and no traceback."""
    os.umask(0o077)
    configure_logging()
    try:
        sys.exit(commands.main(prog_name="pacs-node", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.strerror or error}: {error.filename}" if error.filename else str(error))
    except click.Abort:
        _fail("Interrupted.", 130)
    except Exception as error:
        _fail(_explain(error))


def _explain(error: Exception) -> str:
    """Python's own traceback would end with the message, which may quote a patient's record."""
    from sqlalchemy.exc import SQLAlchemyError

    from monai_bundle.interface import InputError

    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, SQLAlchemyError):
        return f"The database failed ({describe(error)}). Run 'pacs-node check'."
    logging.getLogger(__name__).error("The command failed.", exc_info=error)
    return f"This is a fault of pacs-node ({describe(error)})."


def _fail(message: str, status: int = 1) -> None:
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    sys.exit(status)
