# Builds everything into dist/ and publishes nothing. See docs/install.md.
version: 2
project_name: reroot

env:
  - CGO_ENABLED=0

before:
  hooks:
    # Not under dist/, which must be empty when the build starts.
    - mkdir -p bin/completions
    - go build -o bin/completions/reroot ./cmd/reroot
    - sh -ec 'cd bin/completions; for shell in bash zsh fish; do ./reroot completion $shell >reroot.$shell; done; ./reroot completion powershell >reroot.ps1; rm reroot'

builds:
  - main: ./cmd/reroot
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - id: reroot
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - docs
      - examples
      - src: deploy/helm-plugin/plugin.yaml
        dst: helm-plugin/plugin.yaml
      - src: bin/completions/*
        dst: completions
        strip_parent: true
  # helm wants NAME-VERSION.tgz, holding a folder called NAME.
  - id: helm-plugin
    meta: true
    formats: [tgz]
    name_template: reroot-helm-plugin-{{ .Version }}
    wrap_in_directory: reroot-helm-plugin
    files:
      - LICENSE
      - src: deploy/helm-plugin/plugin.yaml
        strip_parent: true

nfpms:
  - formats: [deb, rpm]
    maintainer: The reroot authors
    license: Apache-2.0
    section: admin
    description: &summary Make add-ons work with any kubelet root directory
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: reroot, dst: /usr/bin/kubectl-reroot, type: symlink}
      - {src: bin/completions/reroot.bash, dst: /usr/share/bash-completion/completions/reroot}
      - {src: bin/completions/reroot.fish, dst: /usr/share/fish/vendor_completions.d/reroot.fish}
      - {src: bin/completions/reroot.zsh, dst: /usr/share/zsh/vendor-completions/_reroot, packager: deb}
      - {src: bin/completions/reroot.zsh, dst: /usr/share/zsh/site-functions/_reroot, packager: rpm}
      - {src: deploy/helm-plugin, dst: /usr/share/reroot/helm-plugin, type: tree}
      - {src: examples, dst: /usr/share/reroot/examples, type: tree}
      - {src: docs, dst: /usr/share/doc/reroot/docs, type: tree}
      - {src: README.md, dst: /usr/share/doc/reroot/README.md}
      - {src: LICENSE, dst: /usr/share/doc/reroot/copyright, packager: deb}
      - {src: LICENSE, dst: /usr/share/licenses/reroot/LICENSE, type: license, packager: rpm}

krews:
  - name: reroot
    ids: [reroot]
    short_description: *summary
    description: |
      Finds and fixes the manifests, charts and pods that assume the kubelet
      keeps its files in /var/lib/kubelet, for clusters where it does not.
    caveats: |
      Commands that read or change a node must be run on that node, which must be Linux.
    homepage: https://github.com/reroot-project/reroot
    url_template: https://github.com/reroot-project/reroot/releases/download/{{ .Tag }}/{{ .ArtifactName }}
    repository: {owner: reroot-project, name: krew-index}
    skip_upload: true

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
