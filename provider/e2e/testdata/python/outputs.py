"""Feeds a cluster's outputs, as they are, to the inputs that they are meant for."""

import pulumi
import pulumi_talos_native as talos

config = pulumi.Config()
gate = talos.Secrets("gate")


def address(key: str) -> pulumi.Output[str]:
    """Unknown in the first preview, as a VM's address would be."""
    return gate.cluster_id.apply(lambda _: config.require(key))


patches = [
    config.require_secret("patch"),
    {"machine": {"kubelet": {"extraConfig": {"podPidsLimit": 1000000}}}},
]

cluster = talos.Cluster(
    "home",
    talos_version="v1.13.9",
    kubernetes_version="v1.36.3",
    rollout={"max_unavailable_workers": 2},
    nodes={
        "cp-1": {"role": "controlplane", "address": address("cp1")},
        "w-1": talos.NodeArgs(
            role="worker",
            address=address("w1"),
            install_disk="/dev/sda",
            labels={"diskType": "ssd"},
            taints=[talos.TaintArgs(key="slow", effect="PreferNoSchedule")],
            patches=patches,
        ),
    },
)

rendered = talos.get_machine_config_output(
    secrets_yaml=cluster.secrets_yaml,
    kubernetes_endpoint=cluster.kubernetes_endpoint,
    config_contract=cluster.config_contract,
    cluster_name="home",
    talos_version="v1.13.9",
    kubernetes_version="v1.36.3",
    name="w-2",
    node=address("w2").apply(
        lambda known: talos.Node(role="worker", address=known, install_disk="/dev/sda")
    ),
)
extra = talos.MachineConfigApply(
    "w-2",
    talosconfig=cluster.talosconfig,
    machine_config=rendered.machine_config,
    patches=patches,
    address=address("w2"),
    on_destroy=talos.OnDestroy.RESET,
)

# The types of the Kubernetes provider's kubeconfig and cluster_identifier.
for_kubernetes: list[pulumi.Input[str]] = [cluster.kubeconfig, cluster.cluster_id]

talos.ClusterHealth(
    "health",
    talosconfig=cluster.talosconfig,
    nodes=cluster.nodes,
    triggers=[cluster.revision, extra.config_hash],
)
