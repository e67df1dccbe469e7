"""Three sets of values, which between them use every part of the chart."""

SPARK = {"kind": "SparkApplication", "group": "sparkoperator.example.com", "resource": "sparkapplications"}
PLACEMENT = {
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "priorityClassName": "system-cluster-critical",
    "podAnnotations": {"note": "a: b"},
}
VALUES = {
    "defaults": {},
    "everything": {
        "cluster": "prod",
        "retention": "90d",
        "rates": 'resource,price,currency\r\n"cpu",0.04,EUR\r\n',
        "objectives": "objectives:\n  - maxViolations: 0\n",
        "judge": PLACEMENT,
        "checkpoint": {"keySecret": "key", "existingClaim": "kept", **PLACEMENT},
        "imagePullSecrets": [{"name": "registry"}],
        "record": {
            "onlyNamespaces": ["team-*", "research"],
            "excludeNamespaces": ["*-scratch"],
            "dropLabels": ["*/user"],
            "keepAnnotations": ["example.com/*"],
            "extraKinds": [SPARK],
        },
        "rbac": {"auditors": [{"kind": "Group", "name": "auditors"}]},
        "database": {"existingSecret": "database", "readUrlKey": "replica"},
        "watcher": {"replicas": 2, **PLACEMENT},
        "api": {"replicas": 3, "tlsSecret": "tls", "extraArgs": ["--query-timeout=5"], **PLACEMENT},
        "extraEnv": [{"name": "KUEUE_HISTORY_LOG_FORMAT", "value": "json"}],
        "extraVolumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
        "prometheusRule": {"enabled": True},
    },
    "confined": {
        "fullnameOverride": "a-name-that-is-much-too-long-to-have-anything-more-added-to-it",
        "record": {"onlyNamespaces": ["research", "2026"], "extraKinds": [SPARK]},
        "rbac": {"perNamespace": True},
        "checkpoint": {"keySecret": "key"},
        "podSecurityContext": None,
        "postgres": {
            "existingSecret": "password",
            "storageClassName": "fast",
            "podSecurityContext": None,
            "settings": {"effective_cache_size": 1000000},
            **PLACEMENT,
        },
    },
}
