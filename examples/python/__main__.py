"""A Talos cluster: control planes behind a shared address, and workers."""

import pulumi
import pulumi_talos_native as talos

config = pulumi.Config()
# Each maps a node's name to its address.
control_planes: dict[str, str] = config.require_object("controlPlanes")
workers: dict[str, str] = config.require_object("workers")
# A free address on the control planes' network, and their link to that network.
vip = config.require("vip")
link = config.get("link") or "enp0s3"

nodes: dict[str, talos.NodeArgs] = {}
for name, address in control_planes.items():
    nodes[name] = talos.NodeArgs(role="controlplane", address=address)
for name, address in workers.items():
    nodes[name] = talos.NodeArgs(role="worker", address=address)

cluster = talos.Cluster(
    "home",
    talos_version="v1.13.9",
    kubernetes_version="v1.36.3",
    # Set it to false and run `pulumi up` before a destroy.
    deletion_protection=config.get_bool("deletionProtection", True),
    kubernetes_endpoint=vip,
    # The keys of a patch are Talos's own, so they are not snake_case.
    control_plane_patches=[
        {"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": vip, "link": link}
    ],
    nodes=nodes,
)

pulumi.export("kubeconfig", cluster.kubeconfig)
pulumi.export("talosconfig", cluster.talosconfig)
pulumi.export("summary", cluster.summary)
