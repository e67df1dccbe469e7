"""Format 2. `migrate` rebuilds the projections after it."""

from migrations.scripts import run_scripts

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_scripts("0002_tables.sql", "0002_views.sql")
