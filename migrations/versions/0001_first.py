"""The journal, its projections and the reporting views."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    # With no parameters, the driver takes several statements at once and leaves percent signs alone.
    for name in ("0001_tables.sql", "0001_views.sql"):
        script = Path(__file__).with_name(name).read_text()
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
