import json
import subprocess
import sys

import psycopg
import pytest

from cli.wiring.storage import Storage
from tests.support.commands import run
from tests.support.feed import preemption_scene


def test_psql_and_a_port_lead_to_the_views_of_the_embedded_postgres(tmp_path, capfd):
    file, where = tmp_path / "watch.jsonl", ("--data-dir", str(tmp_path / "data"))
    file.write_text("\n".join(map(json.dumps, preemption_scene().lines())))
    with Storage(data_dir=tmp_path / "data", durable=False).open(create=True):
        run("import", file, *where)
        run("sql", "-Atc", "SELECT preemptor_job FROM evictions", *where)
        assert capfd.readouterr().out == "hotfix\n"
        run("sql", "-c", "DELETE FROM public.objects", *where, exit_code=1)
        command = [sys.executable, "-m", "cli", "sql", "--port", "0", *where]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().strip()
                with psycopg.connect(url, sslmode="prefer") as connection:
                    assert connection.execute("SELECT victim_job FROM reporting.evictions").fetchall() == [
                        ("train",)
                    ]
                    with pytest.raises(psycopg.errors.InsufficientPrivilege):
                        connection.execute("SELECT FROM journal")
                for wrong in ({"password": "guess"}, {"user": "postgres"}):
                    with pytest.raises(psycopg.OperationalError, match="sign in as"):
                        psycopg.connect(url, **wrong)
            finally:
                process.terminate()
        assert process.returncode == 0
