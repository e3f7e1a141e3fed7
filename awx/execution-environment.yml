---
version: 3
images:
  base_image:
    name: docker.io/redhat/ubi9:latest
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.16
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: collection/windlass-cluster.tar.gz
        type: file
  python:
    # For `auth: {type: eks}` and `auth: {type: gke}`.
    - botocore
    - google-auth[requests]
  system:
    - gzip
    - openssh-clients
    - skopeo
    - tar
additional_build_steps:
  append_final:
    - ARG HELM_VERSION=4.2.0
    - ARG HELM_DOWNLOADS=https://get.helm.sh
    - ARG HELM_FOLDER=/usr/local/bin
    - >-
      RUN cd "$(mktemp -d)" &&
      platform="linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" &&
      archive="helm-v$HELM_VERSION-$platform.tar.gz" &&
      curl --fail --silent --show-error --location --remote-name-all
      "$HELM_DOWNLOADS/$archive" "$HELM_DOWNLOADS/$archive.sha256sum" &&
      sha256sum --check "$archive.sha256sum" &&
      tar --extract --no-same-owner --file "$archive" --directory "$HELM_FOLDER" --strip-components 1 "$platform/helm" &&
      rm -r "$PWD" &&
      "$HELM_FOLDER/helm" version
additional_build_files:
  - src: windlass-cluster.tar.gz
    dest: collection
