---
title: windlass.cluster
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
keep_fragments: false
notesdir: fragments
output:
  - {file: CHANGELOG.rst, format: rst}
# Without it, a release copies .cache and .venv to list the plugins.
vcs: auto
