import * as kubernetes from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import * as talos from "@talos-native/pulumi";

const config = new pulumi.Config();

const cluster = new talos.hetzner.Cluster("prod", {
    talosVersion: "v1.13.9",
    kubernetesVersion: "v1.36.3",
    // Set it to false and run `pulumi up` before a destroy.
    deletionProtection: config.getBoolean("deletionProtection") ?? true,
    location: "fsn1",
    firewall: { talosApiSources: [config.require("adminAddress")] },
    // One in each location, so etcd keeps its quorum when a location is lost.
    controlPlane: { count: 3, serverType: "cx33", locations: ["fsn1", "nbg1", "hel1"] },
    workerPools: {
        // Autoscaled servers boot with their config, so Pulumi needs no way into the network.
        app: { autoscale: { min: 3, max: 9 }, serverType: "cx43", locations: ["fsn1", "nbg1", "hel1"], publicIp: false },
    },
    // The workers' way out.
    nat: { serverType: "cx23" },
    csi: { enabled: true },
    backup: {
        to: config.require("backupUrl"),
        ageRecipients: [config.require("agePublicKey")],
        schedule: "0 */6 * * *",
        credentials: {
            accessKeyId: config.requireSecret("backupKeyId"),
            secretAccessKey: config.requireSecret("backupSecretKey"),
        },
    },
    // Cilium stands in for Flannel and kube-proxy. Until it runs no node is Ready, so the cluster waits only for its API.
    cni: talos.Cni.None,
    patches: [{ cluster: { proxy: { disabled: true } } }],
    // No Service has an address that works before then, so this goes through KubePrism.
    cloudControllerManager: { env: { KUBERNETES_SERVICE_HOST: "localhost", KUBERNETES_SERVICE_PORT: "7445" } },
});

const provider = new kubernetes.Provider("prod", {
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
    // The workers come only once it runs on the control planes.
    timeout: 1200,
    values: {
        ipam: { mode: "kubernetes" },
        // Pods' traffic is tunnelled over the private network, whose packets are smaller than the public link's.
        routingMode: "tunnel",
        MTU: 1450,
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

// Give your workloads `dependsOn: ready`. It covers the control planes; the workers join by themselves.
const ready = new talos.ClusterHealth("ready", {
    talosconfig: cluster.talosconfig,
    nodes: cluster.nodes,
    waitFor: talos.HealthLevel.Ready,
    triggers: [cluster.revision, cilium.status.revision],
});

new kubernetes.helm.v3.Release("metrics-server", {
    name: "metrics-server",
    namespace: "kube-system",
    chart: "metrics-server",
    version: config.require("metricsServerVersion"),
    repositoryOpts: { repo: "https://kubernetes-sigs.github.io/metrics-server" },
    timeout: 1200,
    // Each kubelet signs its own serving certificate.
    values: { args: ["--kubelet-insecure-tls"] },
}, { provider, dependsOn: ready });

// The cloud controller manager gives its Service a load balancer, which reaches the workers over the private network.
const traefik = new kubernetes.helm.v3.Release("traefik", {
    name: "traefik",
    namespace: "traefik",
    createNamespace: true,
    chart: "traefik",
    version: config.require("traefikVersion"),
    repositoryOpts: { repo: "https://traefik.github.io/charts" },
    timeout: 1200,
    values: {
        deployment: { replicas: 3 },
        podDisruptionBudget: { enabled: true, maxUnavailable: 1 },
        topologySpreadConstraints: [{
            maxSkew: 1,
            topologyKey: "topology.kubernetes.io/region",
            whenUnsatisfiable: "ScheduleAnyway",
            labelSelector: { matchLabels: { "app.kubernetes.io/name": "traefik" } },
        }],
        service: { annotations: { "load-balancer.hetzner.cloud/disable-private-ingress": "true" } },
    },
}, { provider, dependsOn: ready });

const ingress = kubernetes.core.v1.Service.get("ingress", pulumi.interpolate`${traefik.status.namespace}/${traefik.status.name}`, { provider });

export const { kubeconfig, talosconfig, secretsYaml, summary, servers, autoscaledPools } = cluster;
export const ingressAddresses = ingress.status.loadBalancer.ingress.apply(entries => entries.map(entry => entry.ip));
export const health = ready.summary;
