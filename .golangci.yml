version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      # Imports run one way: core -> sdk <- plugins.
      rules:
        core:
          files: ["${base-path}/core/**"]
          deny:
            - { pkg: github.com/chandler-storage/chandler/plugins, desc: the core reaches plugins only as processes }
            - { pkg: github.com/chandler-storage/chandler/examples, desc: the core reaches plugins only as processes }
            - { pkg: github.com/aws, desc: cloud SDKs belong in plugins }
            - { pkg: cloud.google.com, desc: cloud SDKs belong in plugins }
            - { pkg: github.com/gophercloud, desc: cloud SDKs belong in plugins }
        plugin-side:
          files: ["${base-path}/sdk/**", "${base-path}/internal/**", "${base-path}/plugins/**", "${base-path}/examples/**"]
          deny:
            - { pkg: github.com/chandler-storage/chandler/core, desc: the SDK and plugins never depend on the core }
            - { pkg: k8s.io, desc: a plugin needs no Kubernetes }
            - { pkg: sigs.k8s.io, desc: a plugin needs no Kubernetes }
        sdk:
          files: ["${base-path}/sdk/**", "${base-path}/internal/**"]
          deny:
            - { pkg: github.com/chandler-storage/chandler/plugins, desc: the SDK knows no plugin }
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [creater]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
