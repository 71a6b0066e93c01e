encryptionsalt: v1:E2Y872gxB+o=:v1:nJzFUcVdZwSyy6l6:UKnCy6/QOdSPbIQVobRHYbgCU/PRfQ==
config:
  talos-go:controlPlanes:
    cp-1: 127.68.228.1
  talos-go:vip: 127.68.228.4
  talos-go:workers:
    w-1: 127.68.228.2
