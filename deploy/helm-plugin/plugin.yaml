# A Helm 4 post-renderer that runs the reroot on PATH, so that one plugin serves
# every platform and every release of reroot:
#
#   helm install ... --post-renderer reroot --post-renderer-args --distro=k0s
apiVersion: v1
type: postrenderer/v1
name: reroot
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: reroot
      args: [fix]
