"""Format 2. The projections are no revision's to change: `migrate` builds them anew."""

from migrations.scripts import run_scripts

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_scripts("0002_tables.sql")
