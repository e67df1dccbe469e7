"""The journal and its projections."""

from pathlib import Path

from alembic import op

from store.schema import metadata

revision = "0001"
down_revision = None

_APPEND_ONLY = """
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND TG_TABLE_NAME = 'journal'
            AND current_setting('kueue_history.pruning', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING HINT = 'Remove old history with kueue-history prune.';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON journal
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON pruned
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
"""


def upgrade() -> None:
    metadata.create_all(op.get_bind())
    op.execute(_APPEND_ONLY)
    op.get_bind().exec_driver_sql(Path(__file__).with_name("0001_views.sql").read_text())
