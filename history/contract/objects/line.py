"""A pending Workload's place in the line of its ClusterQueue."""

from history.contract.wire import Reference, Wire


class PlaceInLine(Wire):
    """`position` counts from 1. `ahead` has the first of those before it that you may see, in order."""

    position: int
    length: int
    ahead: list[Reference]
