apiVersion: v2
name: reroot
description: Fixes add-on pods for the kubelet root of the node that they run on
type: application
version: 0.1.0
# Match conditions, validating policies and the node's name in tokens.
kubeVersion: ">=1.30.0-0"
