version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
  settings:
    # The layers of docs/architecture.md. Tests may reach across them.
    depguard:
      rules:
        files-know-no-cluster-or-node:
          list-mode: lax
          files: ["**/internal/files/**", "!$test"]
          deny:
            - pkg: github.com/reroot-project/reroot/internal/cluster
            - pkg: github.com/reroot-project/reroot/internal/node
            - pkg: github.com/reroot-project/reroot/internal/kube
        below-files:
          list-mode: lax
          files: ["**/internal/cluster/**", "!$test"]
          deny:
            - pkg: github.com/reroot-project/reroot/internal/files
        below-cluster:
          list-mode: lax
          files: ["**/internal/node/**", "!$test"]
          deny:
            - pkg: github.com/reroot-project/reroot/internal/files
            - pkg: github.com/reroot-project/reroot/internal/cluster
        engine-does-no-io:
          list-mode: lax
          files: ["**/internal/rules/**", "**/internal/catalog/**", "!$test"]
          deny:
            - pkg: github.com/reroot-project/reroot/internal/files
            - pkg: github.com/reroot-project/reroot/internal/cluster
            - pkg: github.com/reroot-project/reroot/internal/node
            - pkg: github.com/reroot-project/reroot/internal/kube
            - pkg: net$
            - pkg: net/http
        kube:
          list-mode: lax
          files: ["**/internal/kube/**", "!$test"]
          deny: [{pkg: github.com/reroot-project/reroot/, desc: imports point down the layers}]
          allow:
            - github.com/reroot-project/reroot/internal/report
        foundations:
          list-mode: lax
          files: ["**/internal/manifest/**", "**/internal/object/**", "!$test"]
          deny: [{pkg: github.com/reroot-project/reroot/, desc: imports point down the layers}]
          allow:
            - github.com/reroot-project/reroot/internal/object
            - github.com/reroot-project/reroot/internal/report
        leaves:
          list-mode: lax
          files: ["**/internal/report/**", "**/internal/socket/**", "!$test"]
          deny: [{pkg: github.com/reroot-project/reroot/, desc: imports point down the layers}]
        public-package:
          list-mode: strict
          files: ["**/kubelet/*.go", "!$test"]
          allow: [$gostd]
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
