# hash: f868ddc6ade12b483653384f255cab60
version: v1alpha1
debug: false
persist: true
machine:
    type: controlplane
    token: redacted
    ca:
        crt: redacted
        key: redacted
    certSANs:
        - 192.0.2.11
        - 10.0.1.2
        - 192.0.2.1
    kubelet:
        image: ghcr.io/siderolabs/kubelet:v1.35.2
        defaultRuntimeSeccompProfileEnabled: true
        nodeIP:
            validSubnets:
                - 10.0.1.2/32
        disableManifestsDirectory: true
    install:
        disk: /dev/vda
        image: factory.talos.dev/metal-installer/376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba:v1.12.6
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
        node.kubernetes.io/exclude-from-external-load-balancers: ""
    nodeTaints:
        db: only:NoSchedule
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
    secretboxEncryptionSecret: redacted
    ca:
        crt: redacted
        key: redacted
    aggregatorCA:
        crt: redacted
        key: redacted
    serviceAccount:
        key: redacted
    apiServer:
        image: registry.k8s.io/kube-apiserver:v1.35.2
        certSANs:
            - 192.0.2.1
            - 192.0.2.11
            - 10.0.1.2
        admissionControl:
            - name: PodSecurity
              configuration:
                apiVersion: pod-security.admission.config.k8s.io/v1alpha1
                defaults:
                    audit: restricted
                    audit-version: latest
                    enforce: baseline
                    enforce-version: latest
                    warn: restricted
                    warn-version: latest
                exemptions:
                    namespaces:
                        - kube-system
                    runtimeClasses: []
                    usernames: []
                kind: PodSecurityConfiguration
        auditPolicy:
            apiVersion: audit.k8s.io/v1
            kind: Policy
            rules:
                - level: Metadata
    controllerManager:
        image: registry.k8s.io/kube-controller-manager:v1.35.2
    proxy:
        image: registry.k8s.io/kube-proxy:v1.35.2
    scheduler:
        image: registry.k8s.io/kube-scheduler:v1.35.2
    discovery:
        enabled: true
        registries:
            kubernetes:
                disabled: true
            service: {}
    etcd:
        ca:
            crt: redacted
            key: redacted
        advertisedSubnets:
            - 10.0.1.2/32
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: "off"
hostname: cp
---
apiVersion: v1alpha1
kind: VolumeConfig
name: EPHEMERAL
provisioning:
    maxSize: 37GiB
