"""Writes kubeconfigs, and asks the API server whom they log in as."""

import yaml

from ingest.kubernetes.client import connect

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
EXEC = "client.authentication.k8s.io/v1"


def kubeconfig(folder, user, name="test", **cluster):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1"} | cluster}],
        "users": [{"name": name, "user": user}],
    }
    (folder / name).write_text(yaml.safe_dump(config))
    return str(folder / name)


def cluster_of(plane):
    return {"server": plane.url, "certificate-authority": str(plane.ca_file)}


async def accounts(path, *steps):
    """Who the API server takes us for: at first, and after each step."""
    cluster, names = await connect(path, None), []
    try:
        for step in (lambda: None, *steps):
            step()
            review = await cluster.post(WHO_AM_I, {})
            names.append(review["status"]["userInfo"]["username"].rpartition(":")[2])
    finally:
        await cluster.close()
    return names
