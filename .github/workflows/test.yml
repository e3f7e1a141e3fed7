---
name: Test

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint-and-unit:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: make lint unit

  area:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        area: [client, objects, apps, health, pods, helm, images, clouds, netbird, k3s, collection]
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - run: make test-area AREA=${{ matrix.area }}

  versions:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: make test-versions
