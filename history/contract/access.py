"""What a caller may see."""


class Access:
    """Everything, as for whoever can reach the database. Access control narrows it."""

    def opens(self, cluster: str, identity: str | None, *, alone: bool) -> bool:
        """Whether the caller may know of this cluster at all.

        `identity` is as recorded for its name. `alone` says that the database holds no other cluster.
        """
        return True

    def everywhere(self, cluster: str, kind: str) -> bool:
        """Whether the caller may list this kind in the whole cluster."""
        return self.namespaces(cluster, kind) is None

    def namespaces(self, cluster: str, kind: str) -> frozenset[str] | None:
        """Where the caller may list this kind. None means the whole cluster.

        This can cost a review of every namespace, so prefer `everywhere` or `allows` where they will do.
        """
        return None

    def allows(self, cluster: str, kind: str, namespace: str) -> bool:
        namespaces = self.namespaces(cluster, kind)
        return namespaces is None or namespace in namespaces


class NoAccess(Access):
    """For a caller whom nobody has vouched for."""

    def opens(self, cluster: str, identity: str | None, *, alone: bool) -> bool:
        return False

    def namespaces(self, cluster: str, kind: str) -> frozenset[str] | None:
        return frozenset()
