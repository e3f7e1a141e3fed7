---
title: windlass.cluster
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
keep_fragments: false
notesdir: fragments
output:
  - {file: CHANGELOG.rst, format: rst}
