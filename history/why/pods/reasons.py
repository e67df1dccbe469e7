"""The words for the scheduler's reasons that need no look at the Nodes, each with what to do."""

from history.why.pods.volumes import LATE_BINDING

# These follow a number of nodes.
OF_THE_NODES = {
    "too-many-pods": ("{be} at the limit of Pods per node", "Add nodes, or raise the kubelet's maxPods."),
    "node-features": ("{be} without a feature that it needs", "Use newer nodes, or drop that need."),
    "host-port": ("{have} its hostPort taken", "Drop the hostPort, or choose another."),
    "pod-affinity": (
        "{be} ruled out by Pod affinity",
        "Start the Pods that it must be near, or make the affinity preferred rather than required.",
    ),
    "pod-anti-affinity": (
        "{be} ruled out by Pod anti-affinity",
        "Add nodes, or make the anti-affinity preferred rather than required.",
    ),
    "topology-spread": (
        "{be} ruled out by its topology spread constraints",
        "Raise maxSkew, or set whenUnsatisfiable to ScheduleAnyway.",
    ),
    "no-volume": (
        "{have} no volume to give its claim",
        "Create a matching PersistentVolume, or ask for less.",
    ),
    "volume-limit": ("{be} at the limit of attached volumes", "Use fewer volumes, or add nodes."),
    "volume-in-use": ("{be} ruled out because its volume is in use", "Stop the Pod that has the volume."),
    "device-claim": (
        "{be} unable to give the devices that it claims",
        "Check its ResourceClaims and their DeviceClass, or wait for devices to come free.",
    ),
}
# These are about the Pod, whatever number of nodes a release puts before them.
OF_THE_POD = {
    "unbound-claim": (
        "{detail} {be} not bound",
        f"See from the claim's Events why no volume was made for it. {LATE_BINDING}",
    ),
    "missing-claim": ("{detail} {do} not exist", "Create the claim, or correct its name in the Pod."),
    "deleted-claim": (
        "{detail} {be} being deleted",
        "Create the claim anew once it has gone, or use another.",
    ),
    "lost-volume": (
        "{detail} {have} lost its volume",
        "Restore the PersistentVolume, or create the claim anew.",
    ),
    "volume-binding": (
        "a node was found, but no volume was bound to {detail} in time",
        "Read the claim's Events, and check its StorageClass and the provisioner.",
    ),
    "no-nodes": ("the cluster {have} no nodes", "Add a node, or see why the autoscaler does not."),
}
