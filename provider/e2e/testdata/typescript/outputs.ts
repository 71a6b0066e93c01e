// Feeds a cluster's outputs, as they are, to the inputs that they are meant for.
// examples/cilium does the same for the Kubernetes provider.
import * as pulumi from "@pulumi/pulumi";
import * as talos from "@talos-native/pulumi";

const config = new pulumi.Config();
const gate = new talos.Secrets("gate");
// Unknown in the first preview, as a VM's address would be.
const address = (key: string): pulumi.Output<string> => gate.clusterId.apply(() => config.require(key));
const patches = [config.requireSecret("patch"), { machine: { kubelet: { extraConfig: { podPidsLimit: 1000000 } } } }];
const versions = { talosVersion: "v1.13.9", kubernetesVersion: "v1.36.3" };

const cluster = new talos.Cluster("home", {
    ...versions,
    rollout: { maxUnavailableWorkers: 2 },
    nodes: {
        "cp-1": { role: "controlplane", address: address("cp1") },
        "w-1": {
            role: "worker",
            address: address("w1"),
            installDisk: "/dev/sda",
            labels: { diskType: "ssd" },
            taints: [{ key: "slow", effect: "PreferNoSchedule" }],
            patches,
        },
    },
});

const rendered = talos.getMachineConfigOutput({
    ...versions,
    secretsYaml: cluster.secretsYaml,
    kubernetesEndpoint: cluster.kubernetesEndpoint,
    configContract: cluster.configContract,
    clusterName: "home",
    name: "w-2",
    node: { role: "worker", address: address("w2"), installDisk: "/dev/sda" },
});
const extra = new talos.MachineConfigApply("w-2", {
    talosconfig: cluster.talosconfig,
    machineConfig: rendered.machineConfig,
    patches,
    address: address("w2"),
    onDestroy: talos.OnDestroy.Reset,
});

new talos.ClusterHealth("health", {
    talosconfig: cluster.talosconfig,
    nodes: cluster.nodes,
    triggers: [cluster.revision, extra.configHash],
});
