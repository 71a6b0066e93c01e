encryptionsalt: v1:dnY+uzX0mwI=:v1:WEfySVQuV3CNYFbD:DKkRG675BerCRteNAN8uYaGZE1ZZjA==
config:
  talos-typescript:controlPlanes:
    cp-1: 127.160.75.1
  talos-typescript:vip: 127.160.75.4
  talos-typescript:workers:
    w-1: 127.160.75.2
