# A volume driver that the user installs may read this Secret too.
apiVersion: v1
kind: Secret
metadata: { name: hcloud, namespace: kube-system }
data:
  token: {{ base64 .Token }}
  network: {{ base64 .Network }}
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: hcloud-cloud-controller-manager, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: "system:hcloud-cloud-controller-manager" }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch, delete] }
  - { apiGroups: [""], resources: [nodes/status], verbs: [patch] }
  - { apiGroups: [""], resources: [services], verbs: [list, watch] }
  - { apiGroups: [""], resources: [services/status], verbs: [update, patch] }
  - { apiGroups: [""], resources: [events], verbs: [create, update, patch] }
  - { apiGroups: [""], resources: [configmaps], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: "system:hcloud-cloud-controller-manager:restricted" }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:hcloud-cloud-controller-manager" }
subjects:
  - { kind: ServiceAccount, name: hcloud-cloud-controller-manager, namespace: kube-system }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hcloud-cloud-controller-manager, namespace: kube-system }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: hcloud-cloud-controller-manager }
  template:
    metadata:
      labels: { app: hcloud-cloud-controller-manager }
      annotations: { talos-native/secrets: {{ json .Checksum }} }
    spec:
      serviceAccountName: hcloud-cloud-controller-manager
      priorityClassName: system-cluster-critical
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector: { node-role.kubernetes.io/control-plane: "" }
      tolerations: {{ json .TolerationsBeforeCNI }}
      containers:
        - name: hcloud-cloud-controller-manager
          image: {{ json .Image }}
          args: {{ json .Args }}
          env:
            - name: HCLOUD_TOKEN
              valueFrom: { secretKeyRef: { name: hcloud, key: token } }
            - name: HCLOUD_NETWORK
              valueFrom: { secretKeyRef: { name: hcloud, key: network } }
            {{- range $name, $value := .Env }}
            - { name: {{ json $name }}, value: {{ json $value }} }
            {{- end }}
          resources:
            requests: { cpu: 100m, memory: 50Mi }
