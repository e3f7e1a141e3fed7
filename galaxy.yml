---
namespace: windlass
name: cluster
version: 0.3.0
readme: README.md
description: Deploy to Kubernetes with a truthful changed, hidden secrets, and waits that fail early with their cause.
authors:
  - Windlass contributors
license:
  - GPL-3.0-or-later
tags: [cloud, infrastructure, kubernetes]
# A placeholder: ansible-lint insists on the key.
repository: https://example.com/windlass/cluster
build_ignore:
  - .ansible
  - .ansible-lint
  - .cache
  - .ci
  - .github
  - .gitignore
  - .hypothesis
  - .venv
  - "*.tar.gz"
  - awx/*.tar.gz
  - context
  - Makefile
  - pyproject.toml
  - tests
