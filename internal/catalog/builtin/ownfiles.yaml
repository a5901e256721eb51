# What CSI drivers keep on the node's disk where a volume is mounted or staged.
# JSON files in a staging directory need no entry.
version: 2
addons:
  - name: vast-csi
    source: vast-data/vast-csi, NodePublishVolume in vast_csi/server.py, which writes it before it mounts
    ownFiles:
      # VAST has several drivers, and their names can be set.
      - name: .vast-csi-meta
  - name: beegfs-csi-driver
    source: ThinkParQ/beegfs-csi-driver, pkg/beegfs, which writes the client's settings beside its staged mount
    ownFiles:
      - {driver: beegfs.csi.netapp.com, name: beegfs-client.conf}
      - {driver: beegfs.csi.netapp.com, name: connAuthFile}
      - {driver: beegfs.csi.netapp.com, name: connInterfacesFile}
      - {driver: beegfs.csi.netapp.com, name: connNetFilterFile}
      - {driver: beegfs.csi.netapp.com, name: connTcpOnlyFilterFile}
      - {driver: beegfs.csi.netapp.com, name: connRDMAInterfacesFile}
