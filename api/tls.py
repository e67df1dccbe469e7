"""The server's certificate, read again when its files change, as they do under cert-manager."""

import ssl
from contextlib import suppress
from pathlib import Path

import structlog

from history.errors import UsageError

_log = structlog.get_logger()


class Certificate:
    def __init__(self, chain: Path, key: Path) -> None:
        self._files = chain, key
        self._stamps = self._stamp()
        self.context = self._newest = self._load()
        # It is called for every handshake, whether or not the client names a host.
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, first: object) -> None:
        if (stamps := self._stamp()) != self._stamps:
            self._stamps = stamps
            try:
                self._newest = self._load()
            except UsageError as error:
                _log.warning("keeping the former certificate", cause=str(error))
        connection.context = self._newest

    def _stamp(self) -> list[int]:
        with suppress(OSError):
            return [file.stat().st_mtime_ns for file in self._files]
        return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            raise UsageError(
                f"cannot use --tls-cert {self._files[0]} with --tls-key {self._files[1]} ({error}): "
                "they must be a PEM certificate and its unencrypted key"
            ) from None
        return context
