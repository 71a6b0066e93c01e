apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-proxy
  namespace: kube-system
  labels: { k8s-app: kube-proxy, tier: node }
spec:
  selector:
    matchLabels: { k8s-app: kube-proxy, tier: node }
  template:
    metadata:
      labels: { k8s-app: kube-proxy, tier: node }
    spec:
      hostNetwork: true
      serviceAccountName: kube-proxy
      tolerations:
        - { operator: Exists, effect: NoSchedule }
        - { operator: Exists, effect: NoExecute }
      containers:
        - name: kube-proxy
          image: "{{ .Cluster.Proxy.Image }}"
          command:
            - /usr/local/bin/kube-proxy
            - "--proxy-mode={{ .Cluster.Proxy.Mode }}"
{{- range $flag, $values := .Cluster.Proxy.ExtraArgs }}{{ range $values }}
            - {{ printf "--%s=%s" $flag . | printf "%q" }}
{{- end }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-proxy
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-proxy
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier" }
subjects:
  - { kind: ServiceAccount, name: kube-proxy, namespace: kube-system }
