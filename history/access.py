"""What a caller may see."""


class Access:
    """Everything, as for whoever can reach the database. Access control narrows it."""

    def namespaces(self, cluster: str, kind: str) -> frozenset[str] | None:
        """Where the caller may list this kind. None means the whole cluster."""
        return None

    def allows(self, cluster: str, kind: str, namespace: str) -> bool:
        namespaces = self.namespaces(cluster, kind)
        return namespaces is None or namespace in namespaces
