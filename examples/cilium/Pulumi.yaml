name: talos-cilium
runtime: nodejs
description: A cluster with Cilium in place of Flannel and kube-proxy
