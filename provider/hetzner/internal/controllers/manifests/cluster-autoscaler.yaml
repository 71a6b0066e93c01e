apiVersion: v1
kind: Secret
metadata: { name: cluster-autoscaler, namespace: kube-system }
data:
  token: {{ base64 .Token }}
  cluster-config.json: {{ base64 .Config }}
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: cluster-autoscaler, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: cluster-autoscaler }
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims, configmaps, podtemplates]
    verbs: [get, list, watch]
  - { apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get, list, watch] }
  - { apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch] }
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [get, list, watch]
  - { apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, deviceclasses], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [nodes, pods/status], verbs: [update] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: cluster-autoscaler }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-autoscaler }
subjects:
  - { kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: cluster-autoscaler, namespace: kube-system }
rules:
  - { apiGroups: [""], resources: [configmaps], verbs: [create] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [update, delete] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: cluster-autoscaler, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-autoscaler }
subjects:
  - { kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cluster-autoscaler, namespace: kube-system }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: cluster-autoscaler }
  template:
    metadata:
      labels: { app: cluster-autoscaler }
      # It reads its config only when it starts.
      annotations: { talos-native/secrets: {{ json .Checksum }} }
    spec:
      serviceAccountName: cluster-autoscaler
      priorityClassName: system-cluster-critical
      nodeSelector: { node-role.kubernetes.io/control-plane: "" }
      tolerations: {{ json .Tolerations }}
      containers:
        - name: cluster-autoscaler
          image: {{ json .Image }}
          command: [./cluster-autoscaler]
          args: {{ json .Args }}
          env:
            - name: HCLOUD_TOKEN
              valueFrom: { secretKeyRef: { name: cluster-autoscaler, key: token } }
            - { name: HCLOUD_CLUSTER_CONFIG_FILE, value: /config/cluster-config.json }
            {{- range $name, $value := .Env }}
            - { name: {{ json $name }}, value: {{ json $value }} }
            {{- end }}
          livenessProbe:
            httpGet: { path: /health-check, port: 8085 }
          resources:
            requests: { cpu: 100m, memory: 300Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
      volumes:
        - name: config
          secret:
            secretName: cluster-autoscaler
            items:
              - { key: cluster-config.json, path: cluster-config.json }
