# The CSIDriver goes in first and out last: by its label the provider knows its own driver.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: { name: csi.hetzner.cloud }
spec: { attachRequired: true, podInfoOnMount: true, seLinuxMount: true, fsGroupPolicy: File, volumeLifecycleModes: [Persistent] }
---
# Not the Secret hcloud, which comes and goes with the cloud controller manager.
apiVersion: v1
kind: Secret
metadata: { name: hcloud-csi, namespace: kube-system }
data:
  token: {{ base64 .Token }}
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: hcloud-csi-controller, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: hcloud-csi-controller }
rules:
  - { apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, update, patch, delete] }
  - { apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update, patch] }
  - { apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [update, patch] }
  - { apiGroups: [""], resources: [events], verbs: [get, list, watch, create, update, patch] }
  - { apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses, volumeattributesclasses], verbs: [get, list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, update, patch] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: hcloud-csi-controller }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hcloud-csi-controller }
subjects:
  - { kind: ServiceAccount, name: hcloud-csi-controller, namespace: kube-system }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hcloud-csi-controller, namespace: kube-system }
spec:
  replicas: 1
  # The sidecars elect no leader, so two pods must never run at once.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: hcloud-csi-controller }
  template:
    metadata:
      labels: { app: hcloud-csi-controller }
      annotations: { talos-native/secrets: {{ json .Checksum }} }
    spec:
      serviceAccountName: hcloud-csi-controller
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector: { node-role.kubernetes.io/control-plane: "" }
      tolerations: {{ json .Tolerations }}
      securityContext: { fsGroup: 1001 }
      volumes:
        - { name: socket, emptyDir: {} }
      containers:
        - name: driver
          image: {{ json .Image }}
          args: [-controller]
          env:
            - { name: CSI_ENDPOINT, value: "unix:///run/csi/socket" }
            - { name: ENABLE_METRICS, value: "false" }
            - name: HCLOUD_TOKEN
              valueFrom: { secretKeyRef: { name: hcloud-csi, key: token } }
            {{- range $name, $value := .Env }}
            - { name: {{ json $name }}, value: {{ json $value }} }
            {{- end }}
          volumeMounts: [{ name: socket, mountPath: /run/csi }]
          livenessProbe: { httpGet: { path: /healthz, port: 9808 }, initialDelaySeconds: 15, timeoutSeconds: 5, failureThreshold: 6 }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v6.2.0
          # A volume is made where its pod was placed, and labelled with its claim.
          args: [--csi-address=/run/csi/socket, --default-fstype=ext4, --strict-topology, --extra-create-metadata]
          volumeMounts: [{ name: socket, mountPath: /run/csi }]
        - name: attacher
          image: registry.k8s.io/sig-storage/csi-attacher:v4.11.0
          args: [--csi-address=/run/csi/socket, --default-fstype=ext4]
          volumeMounts: [{ name: socket, mountPath: /run/csi }]
        - name: resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v2.1.0
          args: [--csi-address=/run/csi/socket]
          volumeMounts: [{ name: socket, mountPath: /run/csi }]
        - name: probe
          image: registry.k8s.io/sig-storage/livenessprobe:v2.18.0
          args: [--csi-address=/run/csi/socket]
          volumeMounts: [{ name: socket, mountPath: /run/csi }]
---
# These pods run on workers too, so they get no token of Hetzner's or of Kubernetes.
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: hcloud-csi-node, namespace: kube-system }
spec:
  selector:
    matchLabels: { app: hcloud-csi-node }
  template:
    metadata:
      labels: { app: hcloud-csi-node }
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations: [{ operator: Exists }]
      volumes:
        - { name: socket, hostPath: { path: /var/lib/kubelet/plugins/csi.hetzner.cloud, type: DirectoryOrCreate } }
        - { name: registry, hostPath: { path: /var/lib/kubelet/plugins_registry, type: Directory } }
        - { name: kubelet, hostPath: { path: /var/lib/kubelet, type: Directory } }
        - { name: devices, hostPath: { path: /dev, type: Directory } }
      containers:
        - name: driver
          image: {{ json .Image }}
          args: [-node]
          env:
            - { name: CSI_ENDPOINT, value: "unix:///run/csi/socket" }
            - { name: ENABLE_METRICS, value: "false" }
          securityContext: { privileged: true }
          volumeMounts:
            - { name: socket, mountPath: /run/csi }
            - { name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional }
            - { name: devices, mountPath: /dev }
          livenessProbe: { httpGet: { path: /healthz, port: 9808 }, initialDelaySeconds: 15, timeoutSeconds: 5, failureThreshold: 6 }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.16.0
          args: [--csi-address=/run/csi/socket, --kubelet-registration-path=/var/lib/kubelet/plugins/csi.hetzner.cloud/socket]
          volumeMounts:
            - { name: socket, mountPath: /run/csi }
            - { name: registry, mountPath: /registration }
        - name: probe
          image: registry.k8s.io/sig-storage/livenessprobe:v2.18.0
          args: [--csi-address=/run/csi/socket]
          volumeMounts: [{ name: socket, mountPath: /run/csi }]
