# The resources that the watcher may list and watch, by API group. A test holds this to history/kubernetes/kinds.py.
namespaced:
  "": [events, limitranges, persistentvolumeclaims, pods, resourcequotas]
  apps: [deployments, replicasets, statefulsets]
  autoscaling.x-k8s.io: [provisioningrequests]
  batch: [jobs]
  jobset.x-k8s.io: [jobsets]
  kubeflow.org: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  kueue.x-k8s.io: [localqueues, workloads]
  leaderworkerset.x-k8s.io: [leaderworkersets]
  ray.io: [rayclusters, rayjobs, rayservices]
  resource.k8s.io: [resourceclaimtemplates]
  trainer.kubeflow.org: [trainjobs]
  workload.codeflare.dev: [appwrappers]
clusterWide:
  "": [namespaces, nodes, persistentvolumes]
  kueue.x-k8s.io:
    - admissionchecks
    - clusterqueues
    - cohorts
    - multikueueclusters
    - multikueueconfigs
    - provisioningrequestconfigs
    - resourceflavors
    - topologies
    - workloadpriorityclasses
  node.k8s.io: [runtimeclasses]
  resource.k8s.io: [deviceclasses, resourceslices]
  scheduling.k8s.io: [priorityclasses]
  storage.k8s.io: [storageclasses]
