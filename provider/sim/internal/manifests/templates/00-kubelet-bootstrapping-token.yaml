apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata:
  name: bootstrap-token-{{ .Cluster.Token.ID }}
  namespace: kube-system
stringData:
  token-id: "{{ .Cluster.Token.ID }}"
  token-secret: "{{ .Cluster.Token.Secret }}"
  usage-bootstrap-authentication: "true"
  auth-extra-groups: system:bootstrappers:nodes
