apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-flannel
  namespace: kube-system
  labels: { k8s-app: flannel, tier: node }
spec:
  selector:
    matchLabels: { k8s-app: flannel, tier: node }
  template:
    metadata:
      labels: { k8s-app: flannel, tier: node }
    spec:
      hostNetwork: true
      tolerations:
        - { operator: Exists, effect: NoSchedule }
        - { operator: Exists, effect: NoExecute }
      containers:
        - name: kube-flannel
          image: "{{ .Images.Flannel }}"
      volumes:
        - name: cni
          hostPath: { path: /etc/cni/net.d }
