encryptionsalt: v1:T6srQbCvOkA=:v1:2OmzjbKqIhrxffdx:2WCicF1soHtHZCQXzF0jIt1GUWkFhQ==
config:
  talos-machine-by-machine:cp1: 127.174.118.1
  talos-machine-by-machine:cp2: 127.174.118.2
  talos-machine-by-machine:cp3: 127.174.118.3
  talos-machine-by-machine:vip: 127.174.118.5
  talos-machine-by-machine:w1: 127.174.118.4
