name: talos-automation
runtime: go
