"""Ed25519 keys, as `openssl genpkey -algorithm ed25519` and `openssl pkey -pubout` write them."""

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey


class SigningKey:
    def __init__(self, pem: bytes) -> None:
        """Raises ValueError, which quotes nothing of the key."""
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except TypeError:
            raise ValueError("it has a passphrase: remove that with `openssl pkey`") from None
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise ValueError(
                "it is no Ed25519 private key: make one with `openssl genpkey -algorithm ed25519`"
            )
        self._key = key

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


class PublicKey:
    def __init__(self, pem: bytes) -> None:
        try:
            key = serialization.load_pem_public_key(pem)
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise ValueError("it is no Ed25519 public key: make one with `openssl pkey -in KEY -pubout`")
        self._key = key

    def made(self, signature: bytes, message: bytes) -> bool:
        try:
            self._key.verify(signature, message)
        except InvalidSignature:
            return False
        return True
