import * as kubernetes from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import * as talos from "@talos-native/pulumi";

const config = new pulumi.Config();

// With no CNI no node can be Ready, so the cluster waits only for its API.
const cluster = new talos.Cluster("home", {
    talosVersion: "v1.13.9",
    kubernetesVersion: "v1.36.3",
    // Set it to false and run `pulumi up` before a destroy.
    deletionProtection: config.getBoolean("deletionProtection") ?? true,
    cni: talos.Cni.None,
    patches: [{ cluster: { proxy: { disabled: true } } }],
    nodes: {
        "cp-1": { role: "controlplane", address: config.require("cp1") },
        "w-1": { role: "worker", address: config.require("w1") },
    },
});

const provider = new kubernetes.Provider("home", {
    kubeconfig: cluster.kubeconfig,
    // Without it, a new endpoint in the kubeconfig would replace all that this provider made.
    clusterIdentifier: cluster.clusterId,
});

const cilium = new kubernetes.helm.v3.Release("cilium", {
    name: "cilium",
    namespace: "kube-system",
    chart: "cilium",
    version: config.require("ciliumVersion"),
    repositoryOpts: { repo: "https://helm.cilium.io" },
    values: {
        ipam: { mode: "kubernetes" },
        operator: { replicas: 1 },
        // Cilium stands in for kube-proxy, so it reaches the API through KubePrism on each node.
        kubeProxyReplacement: true,
        k8sServiceHost: "localhost",
        k8sServicePort: 7445,
        // Talos mounts cgroups itself, and grants no workload SYS_MODULE.
        cgroup: { autoMount: { enabled: false }, hostRoot: "/sys/fs/cgroup" },
        securityContext: {
            capabilities: {
                ciliumAgent: [
                    "CHOWN", "DAC_OVERRIDE", "FOWNER", "IPC_LOCK", "KILL", "NET_ADMIN",
                    "NET_RAW", "SETGID", "SETUID", "SYS_ADMIN", "SYS_RESOURCE",
                ],
                cleanCiliumState: ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"],
            },
        },
    },
}, { provider });

// Give your workloads `dependsOn: ready`.
const ready = new talos.ClusterHealth("ready", {
    talosconfig: cluster.talosconfig,
    nodes: cluster.nodes,
    waitFor: talos.HealthLevel.Ready,
    triggers: [cluster.revision, cilium.status.revision],
});

export const { kubeconfig, talosconfig } = cluster;
export const health = ready.summary;
