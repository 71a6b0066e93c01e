name: talos-yaml
runtime: yaml
description: Three control planes behind a shared address, and two workers

# The defaults are the machines of `make demo`. For your own, boot them from a
# Talos image and set each of these with `pulumi config set`.
config:
  cp1: { type: string, default: 127.20.0.1 }
  cp2: { type: string, default: 127.20.0.2 }
  cp3: { type: string, default: 127.20.0.3 }
  w1: { type: string, default: 127.20.0.4 }
  w2: { type: string, default: 127.20.0.5 }
  # A free address on the control planes' network, and their link to that network.
  vip: { type: string, default: 127.20.0.10 }
  link: { type: string, default: enp0s3 }
  # Set it to false and run `pulumi up` before a destroy.
  deletionProtection: { type: boolean, default: true }

resources:
  cluster:
    type: talos-native:Cluster
    properties:
      clusterName: home
      talosVersion: v1.13.9
      kubernetesVersion: v1.36.3
      deletionProtection: ${deletionProtection}
      kubernetesEndpoint: ${vip}
      controlPlanePatches:
        - apiVersion: v1alpha1
          kind: Layer2VIPConfig
          name: ${vip}
          link: ${link}
      nodes:
        cp-1: { role: controlplane, address: "${cp1}" }
        cp-2: { role: controlplane, address: "${cp2}" }
        cp-3: { role: controlplane, address: "${cp3}" }
        w-1: { role: worker, address: "${w1}", labels: { disk: ssd } }
        w-2: { role: worker, address: "${w2}" }

outputs:
  kubeconfig: ${cluster.kubeconfig}
  talosconfig: ${cluster.talosconfig}
  summary: ${cluster.summary}
