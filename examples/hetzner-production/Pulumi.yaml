name: talos-hetzner-production
runtime: nodejs
description: A cluster in three Hetzner locations, with private workers, volumes, backups, Cilium and an ingress
