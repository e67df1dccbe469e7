"""What a pool of connections to the API server is made from. When that changes, a new pool is needed."""

import ssl
import tempfile
from dataclasses import dataclass, field

import aiohttp

# An object can be as large as 1.5 MiB.
_BUFFER_BYTES = 2**21


@dataclass(frozen=True)
class Transport:
    server: str
    proxy: str | None = field(repr=False)
    server_name: str | None
    verifies: bool
    # Both in PEM. With no authority, those of the system are trusted.
    authority: str
    certificate_and_key: str = field(repr=False)

    def open(self) -> aiohttp.ClientSession:
        # Every watch holds a connection, so the pool has no limit.
        connector = aiohttp.TCPConnector(limit=0, ssl=self._tls())
        return aiohttp.ClientSession(connector=connector, proxy=self.proxy, read_bufsize=_BUFFER_BYTES)

    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.authority or None)
        # As in Go, an intermediate can be the authority, and that of an old cluster may lack extensions.
        context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self.verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.certificate_and_key:
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(self.certificate_and_key)
                file.flush()
                context.load_cert_chain(file.name)
        return context
