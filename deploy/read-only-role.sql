-- A role that can read the views in `reporting` and nothing else. It sees every tenant's history.
-- Run this in the history's database as an administrator, then set a password: \password kueue_history_reader
CREATE ROLE kueue_history_reader LOGIN;
GRANT USAGE ON SCHEMA reporting TO kueue_history_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA reporting TO kueue_history_reader;
ALTER ROLE kueue_history_reader SET statement_timeout = '30s';
