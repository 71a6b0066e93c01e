name: talos-hetzner
runtime: yaml
description: Three control planes, three fixed pools and one that autoscales, on Hetzner Cloud

# Set HCLOUD_TOKEN, and `pulumi config set adminAddress` to the public address
# from which you run Pulumi. The default is that of `make demo EXAMPLE=hetzner`.
config:
  adminAddress: { type: string, default: 127.0.0.1 }
  # Set it to false and run `pulumi up` before a destroy.
  deletionProtection: { type: boolean, default: true }

resources:
  demo:
    type: talos-native:hetzner:Cluster
    properties:
      talosVersion: v1.13.9
      kubernetesVersion: v1.36.3
      deletionProtection: ${deletionProtection}
      location: fsn1
      dnsServers: [1.1.1.1, 8.8.8.8, "2606:4700:4700::1111"]
      firewall:
        talosApiSources: ["${adminAddress}"]
        # This also makes the load balancer private, since no firewall can guard a public one.
        kubernetesApiSources: ["${adminAddress}"]
      loadBalancer:
        algorithm: least_connections
        healthCheck: { interval: 5s, timeout: 3s, retries: 3 }
      controlPlane:
        count: 3
        serverType: cx23
        locations: [fsn1, nbg1, hel1]
      workerPools:
        agent:
          count: 2
          serverType: cx33
        storage:
          count: 1
          serverType: cx43
          labels: { example.com/role: storage }
        egress:
          count: 1
          serverType: cax11
          floatingIp: true
          labels: { example.com/role: egress }
          taints: [{ key: example.com/role, value: egress, effect: NoSchedule }]
        burst:
          autoscale: { min: 0, max: 10 }
          serverType: cx33
          labels: { example.com/role: burst }
          taints: [{ key: example.com/role, value: burst, effect: NoExecute }]
      autoscaler:
        extraArgs:
          - --ignore-daemonsets-utilization=true
          - --expander=least-waste

outputs:
  kubeconfig: ${demo.kubeconfig}
  talosconfig: ${demo.talosconfig}
  summary: ${demo.summary}
  servers: ${demo.servers}
  autoscaledPools: ${demo.autoscaledPools}
