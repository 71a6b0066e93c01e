name: talos-go
runtime: go
description: Control planes behind a shared address, and workers
