# hash: 75cc28c72187200687149e736c68f814
version: v1alpha1
debug: false
persist: true
machine:
    type: worker
    token: redacted
    ca:
        crt: redacted
        key: ""
    certSANs:
        - 192.0.2.21
        - 10.0.1.2
    kubelet:
        image: ghcr.io/siderolabs/kubelet:v1.35.2
        extraConfig:
            registerWithTaints:
                - effect: NoSchedule
                  key: db
                  value: only
        defaultRuntimeSeccompProfileEnabled: true
        nodeIP:
            validSubnets:
                - 10.0.1.2/32
        disableManifestsDirectory: true
    install:
        disk: /dev/vda
        image: factory.talos.dev/metal-installer/376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba:v1.13.9
        wipe: false
        grubUseUKICmdline: true
    files:
        - content: "a\nb\n"
          permissions: 0o644
          path: /var/a
          op: create
    features:
        diskQuotaSupport: true
        kubePrism:
            enabled: true
            port: 7445
        hostDNS:
            enabled: true
            forwardKubeDNSToHost: true
    nodeLabels:
        disk: ssd
cluster:
    id: redacted
    secret: redacted
    controlPlane:
        endpoint: https://192.0.2.1:6443
    clusterName: home
    network:
        dnsDomain: cluster.local
        podSubnets:
            - 10.244.0.0/16
        serviceSubnets:
            - 10.96.0.0/12
    token: redacted
    ca:
        crt: redacted
        key: ""
    discovery:
        enabled: true
        registries:
            kubernetes:
                disabled: true
            service: {}
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: "off"
hostname: w
---
apiVersion: v1alpha1
kind: VolumeConfig
name: EPHEMERAL
provisioning:
    maxSize: 37GiB
