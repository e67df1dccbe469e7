"""Which hosts are this machine."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """By its spelling alone: whoever controls another name can point it anywhere, at any time."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
