name: talos-typescript
runtime: nodejs
description: Control planes behind a shared address, and workers
