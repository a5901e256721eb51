# For --catalog: what node-agent.yaml cannot show.
version: 1
addons:
  - name: node-agent
    source: its main.go, which watches /var/lib/kubelet/device-plugins
    containers:
      - image: node-agent
        reads: [device-plugins]
