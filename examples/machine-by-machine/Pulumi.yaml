name: talos-machine-by-machine
runtime: yaml
description: Three control planes and a worker, each a resource of its own

# The defaults are the machines of `make demo EXAMPLE=machine-by-machine`. For
# your own, boot them from a Talos image and set these with `pulumi config set`.
config:
  cp1: { type: string, default: 127.20.0.1 }
  cp2: { type: string, default: 127.20.0.2 }
  cp3: { type: string, default: 127.20.0.3 }
  w1: { type: string, default: 127.20.0.4 }
  # A free address on the control planes' network, and their link to that network.
  vip: { type: string, default: 127.20.0.10 }
  link: { type: string, default: enp0s3 }
  disk: { type: string, default: /dev/sda }

variables:
  talosVersion: v1.13.9
  kubernetesVersion: v1.36.3
  configContract: v1.13
  sharedAddress: { apiVersion: v1alpha1, kind: Layer2VIPConfig, name: "${vip}", link: "${link}" }

  client:
    fn::invoke:
      function: talos-native:getClientConfig
      arguments:
        secretsYaml: ${secrets.secretsYaml}
        clusterName: home
        talosAddresses: ["${cp1}", "${cp2}", "${cp3}"]
        kubernetesEndpoint: ${vip}

  cp1Config:
    fn::invoke:
      function: talos-native:getMachineConfig
      return: machineConfig
      arguments:
        secretsYaml: ${secrets.secretsYaml}
        clusterName: home
        kubernetesEndpoint: ${vip}
        talosVersion: ${talosVersion}
        kubernetesVersion: ${kubernetesVersion}
        configContract: ${configContract}
        patches: ["${sharedAddress}"]
        name: cp-1
        node: { role: controlplane, address: "${cp1}", installDisk: "${disk}" }

  cp2Config:
    fn::invoke:
      function: talos-native:getMachineConfig
      return: machineConfig
      arguments:
        secretsYaml: ${secrets.secretsYaml}
        clusterName: home
        kubernetesEndpoint: ${vip}
        talosVersion: ${talosVersion}
        kubernetesVersion: ${kubernetesVersion}
        configContract: ${configContract}
        patches: ["${sharedAddress}"]
        name: cp-2
        node: { role: controlplane, address: "${cp2}", installDisk: "${disk}" }

  cp3Config:
    fn::invoke:
      function: talos-native:getMachineConfig
      return: machineConfig
      arguments:
        secretsYaml: ${secrets.secretsYaml}
        clusterName: home
        kubernetesEndpoint: ${vip}
        talosVersion: ${talosVersion}
        kubernetesVersion: ${kubernetesVersion}
        configContract: ${configContract}
        patches: ["${sharedAddress}"]
        name: cp-3
        node: { role: controlplane, address: "${cp3}", installDisk: "${disk}" }

  w1Config:
    fn::invoke:
      function: talos-native:getMachineConfig
      return: machineConfig
      arguments:
        secretsYaml: ${secrets.secretsYaml}
        clusterName: home
        kubernetesEndpoint: ${vip}
        talosVersion: ${talosVersion}
        kubernetesVersion: ${kubernetesVersion}
        configContract: ${configContract}
        name: w-1
        node: { role: worker, address: "${w1}", installDisk: "${disk}" }

resources:
  secrets:
    type: talos-native:Secrets

  # Each machine waits for the one before it, so a change that reboots them
  # takes down one member of etcd at a time.
  cp-1:
    type: talos-native:MachineConfigApply
    properties:
      talosconfig: ${client.talosconfig}
      machineConfig: ${cp1Config}
      address: ${cp1}
      onDestroy: reset

  cp-2:
    type: talos-native:MachineConfigApply
    properties:
      talosconfig: ${client.talosconfig}
      machineConfig: ${cp2Config}
      address: ${cp2}
      onDestroy: reset
    options:
      dependsOn: ["${cp-1}"]

  # The last control plane bootstraps, since all must be configured by then.
  cp-3:
    type: talos-native:MachineConfigApply
    properties:
      talosconfig: ${client.talosconfig}
      machineConfig: ${cp3Config}
      address: ${cp3}
      onDestroy: reset
      bootstrap:
        controlPlanes: ["${cp1}", "${cp2}", "${cp3}"]
    options:
      dependsOn: ["${cp-2}"]

  w-1:
    type: talos-native:MachineConfigApply
    properties:
      talosconfig: ${client.talosconfig}
      machineConfig: ${w1Config}
      patches:
        - machine: { nodeLabels: { disk: ssd } }
      address: ${w1}
      onDestroy: reset
    options:
      dependsOn: ["${cp-3}"]

  health:
    type: talos-native:ClusterHealth
    properties:
      talosconfig: ${client.talosconfig}
      nodes:
        cp-1: { role: controlplane, address: "${cp1}" }
        cp-2: { role: controlplane, address: "${cp2}" }
        cp-3: { role: controlplane, address: "${cp3}" }
        w-1: { role: worker, address: "${w1}" }
      triggers: ["${cp-1.configHash}", "${cp-2.configHash}", "${cp-3.configHash}", "${w-1.configHash}"]

outputs:
  kubeconfig: ${client.kubeconfig}
  talosconfig: ${client.talosconfig}
  summary: ${health.summary}
