"""Runs the SQL files of a revision."""

from pathlib import Path

from alembic import op


def run_scripts(*names: str) -> None:
    # With no parameters, the driver takes several statements at once and leaves percent signs alone.
    for name in names:
        script = (Path(__file__).parent / "versions" / name).read_text()
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
