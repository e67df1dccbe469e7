"""The journal, its projections and the reporting views."""

from migrations.scripts import run_scripts

revision = "0001"
down_revision = None


def upgrade() -> None:
    run_scripts("0001_tables.sql", "0001_views.sql")
