"""A real Postgres server for tests, and empty databases in it."""

import os
import tempfile
import uuid
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import docker
import psycopg
from psycopg.conninfo import conninfo_to_dict

from store.embedded.server import NEW_MAJOR_VERSION, embedded_postgres
from store.postgres.database import Database

SERVER_VARIABLE = "KUEUE_HISTORY_TEST_POSTGRES"
_TEMPLATE = f"template_{uuid.uuid4().hex}"


@contextmanager
def postgres_server():
    """Yield a superuser's URL: of the server in the environment, else in Docker, else the embedded one."""
    if url := os.environ.get(SERVER_VARIABLE):
        yield url
        _execute(url, f"DROP DATABASE IF EXISTS {_TEMPLATE}")
    elif _docker_answers():
        from testcontainers.community.postgres import PostgresContainer

        container = PostgresContainer(f"postgres:{NEW_MAJOR_VERSION}", driver=None)
        container.with_command("postgres -c fsync=off")
        container.ports[str(container.port)] = ("127.0.0.1", None)
        with container:
            yield container.get_connection_url()
    else:
        with tempfile.TemporaryDirectory() as folder, embedded_postgres(Path(folder), durable=False) as url:
            yield url


@contextmanager
def scratch_database(server_url, *, prepared=False, copy_of=None):
    """Yield the URL of a new database, and drop it afterwards. It is empty, has the schema, or is a copy."""
    name = f"test_{uuid.uuid4().hex}"
    original = _template(server_url) if prepared else copy_of and conninfo_to_dict(copy_of)["dbname"]
    template = f"TEMPLATE {original} STRATEGY FILE_COPY" if original else ""
    _execute(server_url, f"CREATE DATABASE {name} {template}")
    try:
        yield _url_of(server_url, name)
    finally:
        _execute(server_url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@cache
def _template(server_url):
    """Copying a schema is five times as quick as making it."""
    _execute(server_url, f"CREATE DATABASE {_TEMPLATE}")
    with closing(Database(_url_of(server_url, _TEMPLATE))) as database:
        database.prepare(create=True)
    return _TEMPLATE


def _url_of(server_url, name):
    address, separator, query = server_url.partition("?")
    scheme, _, rest = address.partition("://")
    return f"{scheme}://{rest.partition('/')[0]}/{name}{separator}{query}"


def _execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def _docker_answers():
    # The client leaves its socket open when there is none to connect to.
    if "DOCKER_HOST" not in os.environ and not Path("/var/run/docker.sock").exists():
        return False
    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False
