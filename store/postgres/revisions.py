"""Runs the Alembic revisions. Alembic is imported late, as few commands need it."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection

if TYPE_CHECKING:
    from alembic.config import Config


def apply(connection: Connection) -> None:
    from alembic import command

    command.upgrade(_config(connection), "head")


def stamp(connection: Connection, revision: str) -> None:
    """Says which release the database is for."""
    from alembic import command

    command.stamp(_config(connection), revision)


def _config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = Path(__file__).parents[2] / "migrations"
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config
