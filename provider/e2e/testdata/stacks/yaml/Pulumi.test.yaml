encryptionsalt: v1:9JzKsaq2oxk=:v1:cdjM+GdztslfBXqY:KzusKVEDTt1N2GmszIJp1WPIcmeM5g==
config:
  talos-yaml:cp1: 127.51.72.1
  talos-yaml:cp2: 127.51.72.2
  talos-yaml:cp3: 127.51.72.3
  talos-yaml:vip: 127.51.72.6
  talos-yaml:w1: 127.51.72.4
  talos-yaml:w2: 127.51.72.5
