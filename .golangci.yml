version: "2"

run:
  build-tags: [realmodel, deploy, netns, limits, mutation, reuse, state]

linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, revive, unconvert]
  exclusions:
    generated: strict
    # Unchecked Close and Print, which nobody can act on.
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
