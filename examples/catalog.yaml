# For --catalog: what node-agent.yaml cannot show.
version: 1
addons:
  - name: node-agent
    source: its main.go, which opens /var/lib/kubelet/config.yaml
    containers:
      - image: node-agent
        reads: [config.yaml]
