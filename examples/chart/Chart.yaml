apiVersion: v2
name: example-csi
description: A made-up CSI node plugin to try reroot on. Its images do not exist.
version: 1.0.0
