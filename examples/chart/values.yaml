driverName: disk.example.com

node:
  kubeletDir: /var/lib/kubelet

# Like many real charts, this one forgets node.kubeletDir in an optional part.
metrics:
  enabled: false
