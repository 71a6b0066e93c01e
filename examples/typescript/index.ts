import * as pulumi from "@pulumi/pulumi";
import * as talos from "@talos-native/pulumi";

const config = new pulumi.Config();
// Each maps a node's name to its address.
const controlPlanes = config.requireObject<Record<string, string>>("controlPlanes");
const workers = config.requireObject<Record<string, string>>("workers");
// A free address on the control planes' network, and their link to that network.
const vip = config.require("vip");
const link = config.get("link") ?? "enp0s3";

const nodes: Record<string, talos.types.input.NodeArgs> = {};
for (const [name, address] of Object.entries(controlPlanes)) {
    nodes[name] = { role: "controlplane", address };
}
for (const [name, address] of Object.entries(workers)) {
    nodes[name] = { role: "worker", address };
}

const cluster = new talos.Cluster("home", {
    talosVersion: "v1.13.9",
    kubernetesVersion: "v1.36.3",
    // Set it to false and run `pulumi up` before a destroy.
    deletionProtection: config.getBoolean("deletionProtection") ?? true,
    kubernetesEndpoint: vip,
    controlPlanePatches: [{ apiVersion: "v1alpha1", kind: "Layer2VIPConfig", name: vip, link }],
    nodes,
});

export const { kubeconfig, talosconfig, summary } = cluster;
