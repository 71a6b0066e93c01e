"""A Hetzner cluster, which the setting `place` moves with an alias that is no URN."""

import pulumi
import pulumi_talos_native as talos

place = pulumi.Config().require("place")
site = pulumi.ComponentResource("test:index:Site", "site")
options = {
    "first": pulumi.ResourceOptions(),
    "renamed": pulumi.ResourceOptions(aliases=[pulumi.Alias(name="first")]),
    "nested": pulumi.ResourceOptions(
        parent=site,
        aliases=[pulumi.Alias(name="renamed", parent=pulumi.ROOT_STACK_RESOURCE)],
    ),
}

talos.hetzner.Cluster(
    place,
    talos_version="v1.13.9",
    kubernetes_version="v1.36.3",
    location="fsn1",
    wait_for=talos.HealthLevel.ETCD,
    firewall={"talos_api_sources": ["127.0.0.1"]},
    cloud_controller_manager={"enabled": False},
    control_plane={"count": 1, "server_type": "cx23"},
    opts=options[place],
)
