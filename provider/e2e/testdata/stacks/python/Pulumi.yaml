name: talos-python
runtime:
  name: python
  options:
    virtualenv: venv
description: Control planes behind a shared address, and workers
