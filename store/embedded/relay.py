"""Lets a program that needs a port, such as Grafana, read the embedded Postgres's reporting views.

That server trusts whoever reaches its socket. So this asks for a password itself, and signs everyone in as a
role that can read the views and nothing else.
"""

import asyncio
import hmac
import struct
from contextlib import closing, suppress

from psycopg.conninfo import conninfo_to_dict

from store.postgres.database import Database

READER = "kueue_history_reader"

# As in deploy/read-only-role.sql.
_GRANTS = f"""
    DO $$ BEGIN CREATE ROLE {READER} LOGIN; EXCEPTION WHEN duplicate_object THEN END $$;
    GRANT USAGE ON SCHEMA reporting TO {READER};
    GRANT SELECT ON ALL TABLES IN SCHEMA reporting TO {READER};
    ALTER ROLE {READER} SET statement_timeout = '30s'"""
_CANCEL, _SSL, _GSS = (struct.pack("!i", code) for code in (80877102, 80877103, 80877104))
_ASK_FOR_PASSWORD = struct.pack("!cii", b"R", 8, 3)
_WRONG = (
    f"SFATAL\0C28P01\0Msign in as {READER}, with the password that `kueue-history sql` printed\0\0".encode()
)
_PASSED_ON = (b"application_name", b"client_encoding", b"datestyle", b"timezone", b"extra_float_digits")
_LONGEST_GREETING = 10_000
_GREETING_SECONDS = 30


class Relay:
    def __init__(self, database: Database, password: str) -> None:
        with database.writing() as connection:
            connection.exec_driver_sql(_GRANTS)
        settings = conninfo_to_dict(database.url)
        self.database_name = str(settings["dbname"])
        self._socket, self._password = f"{settings['host']}/.s.PGSQL.{settings['port']}", password

    async def serve(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.CancelledError), closing(to_client):
            greeting = await asyncio.wait_for(self._greet(client, to_client), _GREETING_SECONDS)
            if greeting is None:
                to_client.write(b"E" + _framed(_WRONG))
                return
            server, to_server = await asyncio.open_unix_connection(self._socket)
            with closing(to_server):
                to_server.write(_framed(greeting))
                await asyncio.gather(_copy(client, to_server), _copy(server, to_client))

    async def _greet(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> bytes | None:
        """What to greet Postgres with, if the client may go on."""
        while (greeting := await _message(client)) in (_SSL, _GSS):
            to_client.write(b"N")
        if greeting.startswith(_CANCEL):
            return greeting
        words = greeting[4:].split(b"\0")
        asked = dict(zip(words[::2], words[1::2], strict=False))
        to_client.write(_ASK_FOR_PASSWORD)
        await client.readexactly(1)
        is_right = hmac.compare_digest(await _message(client), f"{self._password}\0".encode())
        if not is_right or asked.get(b"user") != READER.encode() or not greeting.startswith(b"\0\3"):
            return None
        given = {name: value for name, value in asked.items() if name.lower() in _PASSED_ON}
        given |= {b"user": READER.encode(), b"database": self.database_name.encode()}
        return greeting[:4] + b"".join(b"%s\0%s\0" % pair for pair in given.items()) + b"\0"


def _framed(body: bytes) -> bytes:
    return struct.pack("!i", len(body) + 4) + body


async def _message(stream: asyncio.StreamReader) -> bytes:
    (length,) = struct.unpack("!i", await stream.readexactly(4))
    if not 4 <= length <= _LONGEST_GREETING:
        raise ValueError
    return await stream.readexactly(length - 4)


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with suppress(OSError), closing(target):
        while data := await source.read(2**16):
            target.write(data)
            await target.drain()
