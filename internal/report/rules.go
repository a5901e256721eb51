package report

// The table of rules, in the order in which the manual lists them. After a
// change, 'make generate' brings the manual along.

// What a manifest or a running pod gets wrong.
var (
	RuleRegistry = define("registry", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "The plugin registry's volume is not the `plugins_registry` in the kubelet's root",
		Symptom: "The pod runs and never registers, or `hostPath type check failed`",
		Remedy:  "`reroot fix` moves the volume's hostPath",
	})
	RuleEndpoint = define("endpoint", Help{
		GivenBy: GivenBy{Check: Error, Doctor: Error},
		Summary: "The path that a plugin advertises is not, on the host, the socket that it listens on. The socket need not be under the kubelet's root",
		Symptom: "`not found in the list of registered CSI drivers`, `failed to dial device plugin`",
		Remedy:  "`reroot fix` makes the two agree",
	})
	RuleSamePath = define("same-path", Help{
		GivenBy: GivenBy{Check: Error, Doctor: Error},
		Summary: "A CSI driver does not see the kubelet's `pods` or `plugins/kubernetes.io` at the kubelet's own path, or no mount that shows `pods` is Bidirectional. A warning if the driver may translate paths, or has no CSI registrar",
		Symptom: "`staging path … does not exist on node`, or **no error while writes go to the node's disk**",
		Remedy:  "Look for stranded data first. Then `reroot fix` moves both the hostPath and the mountPath",
	})
	RuleHostPath = define("host-path", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "Any other hostPath of the kubelet's is not where this node keeps it",
		Symptom: "An empty directory: no device, no pod names in metrics, no volumes in a backup",
		Remedy:  "`reroot fix` moves the hostPath",
	})
	RuleContainerPath = define("container-path", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "A path in args and env, or compiled in, names the wrong root, or is cut off from the mount meant for it",
		Symptom: "`no such file or directory` in the add-on's log",
		Remedy:  "`reroot fix` moves the path or its mount",
	})
	RuleNestedMount = define("nested-mount", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "A kubelet directory is mounted inside a read-only or Bidirectional mount of another root",
		Symptom: "The container cannot start, or the host's mounts double at every restart",
		Remedy:  "Mount the two side by side, by hand",
	})
	RuleSocketLength = define("socket-length", Help{
		GivenBy: GivenBy{Check: Error, Doctor: Error, Move: Error},
		Summary: "A socket's path has more than 107 bytes, on the host or in the container",
		Symptom: "`bind: invalid argument`, or a driver that never registers",
		Remedy:  "Shorten the socket's name or its directory's, or give the kubelet a shorter root",
	})
	RuleOperatorSetting = define("operator-setting", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "An operator that makes node plugins has not been told the kubelet's root, and has another by default",
		Symptom: "The operator's pods never register, or cannot mount volumes",
		Remedy:  "`reroot fix` sets the operator's field or variable",
	})
	RuleLimit = define("limit", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "The pod has too many containers, volumes, mounts or kubelet paths to be judged",
		Symptom: "None is known, as nothing was checked",
		Remedy:  "Edit it by hand, and exempt it with the annotation `reroot/ignore`",
	})
	RuleFixedRoot = define("fixed-root", Help{
		GivenBy: GivenBy{Check: Error},
		Summary: "An add-on, or what an operator makes, has `/var/lib/kubelet` built in, and no setting changes that. A warning if only a feature is lost, or if only its rights show that an unknown operator runs a driver",
		Symptom: "The add-on's pods run, and never register or cannot mount volumes",
		Remedy:  "`reroot install` fixes an operator's pods as they are made. `reroot move` gives the node the standard root, which serves every add-on",
	})
	RuleAcceptance = define("acceptance", Help{
		GivenBy: GivenBy{Check: Warning, Doctor: Warning, Install: Warning},
		Summary: "`reroot/accept` names no rule, or `--accept` matches no finding. A note for an annotation that matches none, and for an accepted error in a CSI node plugin",
		Symptom: "A finding is not accepted as you meant, or a later one would be hidden",
		Remedy:  "Correct the acceptance, or take it out",
	})
	RuleChartValue = define("chart-value", Help{
		GivenBy: GivenBy{Values: Warning},
		Summary: "A chart's value may have to do with the root, and rendering cannot settle it",
		Symptom: "The chart installs, and some path in it may be wrong",
		Remedy:  "Decide from the chart's documentation",
	})
)

// What is wrong on a node.
var (
	RuleStrandedData = define("stranded-data", Help{
		GivenBy: GivenBy{Doctor: Error, Move: Error, Install: Error},
		Summary: "Files lie on the node's own disk at a CSI volume's path, or beneath a later mount there. A note if the driver may have put them there",
		Symptom: "Everything is green, and the volume stays empty. Later, `mount: directory not empty`",
		Remedy:  "`reroot rescue --to DIR`, **before** you fix the driver, restart the kubelet or delete the pod",
	})
	RuleFalseMount = define("false-mount", Help{
		GivenBy: GivenBy{Doctor: Error, Install: Error},
		Summary: "A pod has an empty directory of the node's in place of its volume: the driver has mounted it inside its own container only, or was fixed after the pod started. A warning for an inline volume that is mounted nowhere",
		Symptom: "The pod is Running with an empty directory, and what it writes will be stranded",
		Remedy:  "Fix the driver if that is not done, and then restart the pod",
	})
	RuleKubeletDown = define("kubelet-down", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "The kubelet should run and does not, or keeps failing. The finding names a dangling link, a bind of a deleted directory, or a missing certificate or configuration file. A warning if it is starting, is disabled or has not joined, or if it runs but could not start again",
		Symptom: "The node is not Ready, and systemd restarts the service again and again",
		Remedy:  "Follow the finding",
	})
	RuleUnfinishedMove = define("unfinished-move", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "A move has stopped halfway, and keeps the kubelet from starting. A warning if it does not hold the kubelet, or is still running",
		Symptom: "`Assertion failed` when the service is started",
		Remedy:  "`reroot move --resume`, or `reroot move --rollback`",
	})
	RuleLinkedEntry = define("linked-entry", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "The root's `pods` or `plugins` is a symbolic link, which a CSI driver that mounts the whole root cannot follow. A warning if no such driver runs",
		Symptom: "That driver's volumes fail to mount, with `no such file or directory` or `file exists`",
		Remedy:  "`reroot move --data DIR --drain --apply` puts the whole root on the other disk",
	})
	RuleSwappedRoot = define("swapped-root", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "The running kubelet's sockets are no longer at their paths: a disk was mounted over its root, or the root was emptied. A warning if only `device-plugins` is affected",
		Symptom: "Plugins cannot reach the kubelet, and pods' files seem to be gone",
		Remedy:  "Copy what you need out of the running pods' emptyDirs, and then follow the finding",
	})
	RuleMissingMount = define("missing-mount", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "`/etc/fstab` or an enabled mount unit asks for a mount that would hold the root, its `pods` or its `plugins`, and nothing is mounted there. Or the disk or the bind is missing to which a move put the runtime's data or the logs",
		Symptom: "The kubelet fills the system disk, and misses its earlier files",
		Remedy:  "Mount it before the kubelet starts. If pods already run, follow the finding, as mounting it would hide their files",
	})
	RuleBootOrder = define("boot-order", Help{
		GivenBy: GivenBy{Doctor: Warning},
		Summary: "Such a mount is there, but the kubelet's service would start without it",
		Symptom: "After some reboots the kubelet starts with an empty root",
		Remedy:  "Give the service `RequiresMountsFor=`",
	})
	RuleLogDisk = define("log-disk", Help{
		GivenBy: GivenBy{Doctor: Warning, Move: Warning},
		Summary: "The pods' logs are on another file system than the kubelet's root, to which eviction charges them",
		Symptom: "Logs fill a disk and no pod is evicted, or the wrong pod is",
		Remedy:  "Put both on one file system, with `reroot move --log-data` or `--data`",
	})
	RuleUnwatchedSocket = define("unwatched-socket", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "A plugin listens in a `plugins_registry` or `device-plugins` that is not the kubelet's",
		Symptom: "The pod runs and never registers",
		Remedy:  "Put its manifest through `reroot fix`, or use `reroot install`",
	})
	RuleUnsafeAlias = define("unsafe-alias", Help{
		GivenBy: GivenBy{Doctor: Warning, Move: Warning},
		Summary: "The root has a second name that shares its plugin registry: `/var/lib/kubelet` or its `plugins_registry` is a link or a bind, as MicroK8s makes it, or a move has left the two names one registry",
		Symptom: "A CSI driver written for that second name registers, and then cannot mount or strands data",
		Remedy:  "Deploy CSI drivers for the kubelet's own name. On a moved node, then run `reroot move --apply`",
	})
	RuleLostSetting = define("lost-setting", Help{
		GivenBy: GivenBy{Doctor: Warning},
		Summary: "A reinstall has dropped the root that a move set. An error if the kubelet cannot start",
		Symptom: "CSI drivers deployed for that root stop working",
		Remedy:  "Run the `reroot move` that the finding gives",
	})
	RuleLeftoverBind = define("leftover-bind", Help{
		GivenBy: GivenBy{Doctor: Error, Move: Error},
		Summary: "A move's units have outlived a reset, their data or their service. A warning if the reset has switched them off",
		Symptom: "The kubelet cannot start, or starts with an earlier cluster's keys",
		Remedy:  "`reroot move --unbind --apply`",
	})
	RuleUnsharedRoot = define("unshared-root", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "The running kubelet's root is on a mount that is not shared",
		Symptom: "`is not a shared mount`",
		Remedy:  "Make that mount shared, at every boot too",
	})
	RuleMultiplyingMounts = define("multiplying-mounts", Help{
		GivenBy: GivenBy{Doctor: Warning},
		Summary: "One mount is stacked on itself three times or more under a root; an error from seven copies",
		Symptom: "Mounts double at each start of some pod, until `no space left on device`",
		Remedy:  "Find the pod that nests a mount in a Bidirectional one, and drop the inner mount",
	})
	RuleLeftMounts = define("left-mounts", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "Volumes are mounted under a root that no kubelet uses, as `kubeadm reset` leaves a root of your own. A warning if all are tmpfs",
		Symptom: "None, until deleting that directory destroys their data",
		Remedy:  "Unmount them before you delete anything",
	})
	RuleStrayMounts = define("stray-mounts", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "A second name of the root has volumes mounted that the kubelet does not. A warning for a private copy that will come to that, and for mounts that a later one hides",
		Symptom: "Their pods stay `Terminating`",
		Remedy:  "Follow the finding, and delete nothing under either name",
	})
	RuleAbsentDriver = define("absent-driver", Help{
		GivenBy: GivenBy{Doctor: Warning, ClusterMove: Error},
		Summary: "A CSI driver has volumes mounted and no socket in the registry. It shows briefly while a driver restarts",
		Symptom: "The kubelet cannot unmount them, so pods stay `Terminating`",
		Remedy:  "Bring the driver back to this node",
	})
	RuleOrphanedPod = define("orphaned-pod", Help{
		GivenBy: GivenBy{Doctor: Warning},
		Summary: "A volume of any kind but tmpfs is still mounted for a pod that has run, and has no containers or logs left",
		Symptom: "`Orphaned pod` in the kubelet's log. Deleting its directory would empty the volume",
		Remedy:  "Delete no pod directory, and unmount the volume as the finding says",
	})
	RuleHungMount = define("hung-mount", Help{
		GivenBy: GivenBy{Doctor: Error},
		Summary: "A network or FUSE mount fails, or does not answer in three seconds. A warning outside the kubelet's directories",
		Symptom: "Whatever touches it hangs, the kubelet too",
		Remedy:  "Bring its server back, or unmount it as the finding says",
	})
	RuleNextStart = define("next-start", Help{
		GivenBy: GivenBy{Doctor: Warning, Detect: Warning},
		Summary: "The installer's files give the kubelet's next start other directories than it has now",
		Symptom: "After a restart, pods' files and plugins are left behind",
		Remedy:  "Put the setting back, and change the root with `reroot move`",
	})
	RuleRescueFailed = define("rescue-failed", Help{
		GivenBy: GivenBy{Rescue: Error},
		Summary: "A copy is not whole",
		Symptom: "Some stranded files have no copy",
		Remedy:  "Remove the cause, and run it again. Delete nothing meanwhile",
	})
	RuleRescueUnverified = define("rescue-unverified", Help{
		GivenBy: GivenBy{Rescue: Error},
		Summary: "A copy differs from its original, as when the pod is still writing. It is kept",
		Symptom: "The copy lacks the last writes",
		Remedy:  "Stop the workload, and run it again",
	})
	RuleRescueInMemory = define("rescue-in-memory", Help{
		GivenBy: GivenBy{Rescue: Warning},
		Summary: "The copies are on a tmpfs",
		Symptom: "A reboot deletes them",
		Remedy:  "Give `--to` a directory on a disk",
	})
	RuleOriginalsKept = define("originals-kept", Help{
		GivenBy: GivenBy{Rescue: Error},
		Summary: "Stranded files are not removed: a pod still runs on them, or no verified copy on a disk holds them as they are now. A note if they may be the driver's own",
		Symptom: "Their pod stays `Terminating`",
		Remedy:  "Stop the workload, rescue again, and repeat the command",
	})
	RuleNotRestored = define("not-restored", Help{
		GivenBy: GivenBy{Rescue: Error},
		Summary: "A copy's volume is not really mounted on this node, or the copy is unverified or out of date. A note if its files may be the driver's own",
		Symptom: "The volume lacks those files",
		Remedy:  "Follow the finding, and repeat the command",
	})
	RuleRestoreClash = define("restore-clash", Help{
		GivenBy: GivenBy{Rescue: Error},
		Summary: "The volume has other files under some of a copy's names. It keeps them, and gets the rest",
		Symptom: "The volume holds a mix of two sets of files",
		Remedy:  "Decide which to keep. Rename the volume's, and repeat the command to get the copy's",
	})
	RuleRestoreAttributes = define("restore-attributes", Help{
		GivenBy: GivenBy{Rescue: Warning},
		Summary: "The volume took the files, but not all their owners, modes, times or extended attributes, as on SMB or on NFS with `root_squash`",
		Symptom: "The workload may be denied access",
		Remedy:  "Check that it can read and write them",
	})
	RuleRecoveryFailed = define("recovery-failed", Help{
		GivenBy: GivenBy{Rescue: Error},
		Summary: "A restore or a removal failed, as on a full or read-only volume. The copy is unchanged",
		Symptom: "The volume lacks some files, or some originals are left",
		Remedy:  "Remove the cause, and repeat the command",
	})
)

// What is wrong in a cluster.
var (
	RuleUnregistered = define("unregistered", Help{
		GivenBy: GivenBy{ClusterDoctor: Error},
		Summary: "A CSI node plugin has wrong paths, and its driver is missing from the node's CSINode. A warning if it is missing after a minute, though no path is wrong",
		Symptom: "`not found in the list of registered CSI drivers`",
		Remedy:  "Fix the paths that are reported with it, or else read the plugin's log",
	})
	RuleToMend = define("to-mend", Help{
		GivenBy: GivenBy{ClusterDoctor: Note},
		Summary: "How to fix a workload that has faults",
		Symptom: "Those of its other findings",
		Remedy:  "Its values, its manifest or its operator, or `reroot install`",
	})
	RuleUnmendedPod = define("unmended-pod", Help{
		GivenBy: GivenBy{ClusterDoctor: Error, Install: Error},
		Summary: "reroot is installed, but the pod predates it, slipped past it or was made for an earlier root",
		Symptom: "Those of its other findings",
		Remedy:  "Rescue any stranded data, and restart it with the command that the finding gives",
	})
	RuleGatedPod = define("gated-pod", Help{
		GivenBy: GivenBy{ClusterDoctor: Error, Install: Error},
		Summary: "The webhook holds the pod until its node's root is known",
		Symptom: "The pod stays `SchedulingGated`",
		Remedy:  "Get the node's agent running, or annotate the node with `reroot/layout-override`",
	})
	RuleFencedNode = define("fenced-node", Help{
		GivenBy: GivenBy{ClusterDoctor: Error, ClusterMove: Error},
		Summary: "`reroot move --cluster` is in the middle of a node, or has stopped there. The node may be fenced and cordoned",
		Symptom: "No pod starts on the node, not even a DaemonSet's",
		Remedy:  "`reroot move --cluster --resume`, or `reroot move --cluster --rollback`. The finding also tells how to free it by hand",
	})
	RuleWrongAnnotation = define("wrong-annotation", Help{
		GivenBy: GivenBy{ClusterDoctor: Error, ClusterMove: Error},
		Summary: "With `--image`: the node shows another root than reroot's annotation on it",
		Symptom: "Pods are fixed for the wrong root",
		Remedy:  "Correct the annotation, or remove it",
	})
	RuleEvent = define("event", Help{
		GivenBy: GivenBy{ClusterDoctor: Error},
		Summary: "A message that a moved root is known to cause, and the fault behind it was found",
		Symptom: "The message",
		Remedy:  "See the findings of what it names",
	})
	RuleUnconfirmedEvent = define("unconfirmed-event", Help{
		GivenBy: GivenBy{ClusterDoctor: Note},
		Summary: "Such a message, with no fault found behind it. A warning if data may be stranded",
		Symptom: "The message",
		Remedy:  "Add `--image` to check the nodes, or look for another cause",
	})
	RuleUnwellPod = define("unwell-pod", Help{
		GivenBy: GivenBy{ClusterDoctor: Error},
		Summary: "A pod that uses kubelet paths crashes, does not get ready or does not end, whether or not a path was found wrong. A warning if it lacks its image or a node, or its node is down",
		Symptom: "`CrashLoopBackOff`, or a pod that stays in ContainerCreating or Terminating",
		Remedy:  "Fix the paths that are reported with it. If there are none, read its log, and add `--image`",
	})
	RuleStuckVolume = define("stuck-volume", Help{
		GivenBy: GivenBy{ClusterDoctor: Error},
		Summary: "Pods wait in vain for a node plugin's volumes or claims. A warning if it is not sure which plugin is theirs",
		Symptom: "`FailedMount`, `FailedPrepareDynamicResources`, or a pod that stays Terminating",
		Remedy:  "As for `unwell-pod`",
	})
	RuleCompiledPath = define("compiled-path", Help{
		GivenBy: GivenBy{ClusterDoctor: Warning},
		Summary: "With `--image`: the program of such a pod has a kubelet path compiled in that leads nowhere in its container. An error if its log names that path",
		Symptom: "`no such file or directory`, though every path in the manifest is right",
		Remedy:  "Set the program's own setting, mount the directory at that path too, or run `reroot move`",
	})
	RuleProbe = define("probe", Help{
		GivenBy: GivenBy{ClusterDoctor: Error},
		Summary: "With `--probe`: a file written to a new volume was not read back. A warning for nodes that take no ordinary pod",
		Symptom: "Volumes fail to mount, or lose what is written",
		Remedy:  "Fix the class's driver on that node",
	})
	RuleMixedRoots = define("mixed-roots", Help{
		GivenBy: GivenBy{Detect: Warning},
		Summary: "The cluster's nodes have different roots",
		Symptom: "A DaemonSet or a Helm value that fits some nodes breaks on the others",
		Remedy:  "`reroot install`, or give them one root with `reroot move`",
	})
	RuleUnknownRoot = define("unknown-root", Help{
		GivenBy: GivenBy{Detect: Warning, ClusterDoctor: Warning, Install: Warning, ClusterMove: Error},
		Summary: "A node's root could not be found",
		Symptom: "Its pods are not judged, and with reroot installed they wait",
		Remedy:  "Run `reroot detect` on the node, and annotate it with `reroot/layout-override`",
	})
)

// What stands in the way of a move.
var (
	RuleLiveCSIVolume = define("live-csi-volume", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "A CSI volume is staged or published. With `--drain`: its pod would stay, or its driver is gone or would be evicted too",
		Symptom: "The volume would stay mounted under the old name",
		Remedy:  "Add `--drain`, or move those pods away, with the driver still running",
	})
	RuleCSIPlugin = define("csi-plugin", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "A CSI node plugin lacks the new name in its container, or is down and cannot be checked. A warning for another kind of plugin that will no longer be heard",
		Symptom: "The driver would strand data",
		Remedy:  "Drain the node, then take the driver off, and deploy it again afterwards. With the data left in place, a second Bidirectional mount under the new name is enough",
	})
	RuleRunningPods = define("running-pods", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "The move copies, and containers are running",
		Symptom: "Their writes would miss the copy",
		Remedy:  "Add `--drain` or `--stop-pods`",
	})
	RuleInPod = define("in-pod", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "reroot was started from a pod that the move would stop",
		Symptom: "The move would end itself halfway",
		Remedy:  "Run it over SSH, or with `systemd-run`",
	})
	RuleSpace = define("space", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "The copy would not fit",
		Symptom: "The disk would fill up",
		Remedy:  "Free some space, choose a larger disk, or drain the node first",
	})
	RuleTarget = define("target", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "The new place is not empty, lies inside the source or around it, is in memory or read-only, or is somebody else's mount",
		Symptom: "Files would be hidden, mixed or lost",
		Remedy:  "Choose an empty directory on a disk",
	})
	RuleReadOnly = define("read-only", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "A file or directory that the move changes is read-only, immutable or a mount point",
		Symptom: "The move would stop halfway",
		Remedy:  "Make it writable until the move is finished",
	})
	RuleUninstall = define("uninstall", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "The root would lie in a k3s or RKE2 data directory, or below `/var/lib/kubelet`. A warning if only `--data` would",
		Symptom: "Their uninstall scripts delete it through mounted volumes",
		Remedy:  "Choose another `--root`, or give `--data`",
	})
	RuleClash = define("clash", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "`/var/lib/kubelet` and the root both hold files under one name",
		Symptom: "One set would hide the other",
		Remedy:  "Move the stale one away",
	})
	RuleMounts = define("mounts", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "A disk is configured but not mounted, or a mount that is no pod's lies in the root or shows it elsewhere. A warning for a disk that nothing mounts at boot, or that is not shared",
		Symptom: "The copy would miss files, or land on the wrong disk",
		Remedy:  "Mount or unmount it, as the finding says",
	})
	RuleInstaller = define("installer", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "reroot cannot tell or change how the kubelet starts",
		Symptom: "The kubelet would start with the old root",
		Remedy:  "Follow the manual steps in the finding",
	})
)

// What a move tells.
var (
	RuleNeighbours = define("neighbours", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "The root holds files that are not the kubelet's. An error if a rollback would copy some that are in use. Also: a program on the host reads the logs that move",
		Symptom: "Their owners may look for them in the wrong place",
		Remedy:  "Keep their owners stopped during the move. Restart a log agent after it",
	})
	RuleRuntime = define("runtime", Help{
		GivenBy: GivenBy{Move: Error},
		Summary: "The container runtime's data cannot be found or moved: the runtime is not containerd, its snapshots are not plain files or would not fit the new file system, or something else uses it",
		Symptom: "A copy would lose images, or be made while they are in use",
		Remedy:  "Follow the finding, or leave out `--runtime-data`",
	})
	RuleInterrupts = define("interrupts", Help{
		GivenBy: GivenBy{Move: Warning, ClusterMove: Warning},
		Summary: "Stopping the pods interrupts Jobs, or pods that do not restart",
		Symptom: "A Job that exits with 0 on SIGTERM is counted as complete",
		Remedy:  "Let them end first, or check their work afterwards",
	})
	RuleStops = define("stops", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "Stopping the kubelet stops this node's control plane too. A note if only the container runtime",
		Symptom: "With one such node, the API is away until the move ends",
		Remedy:  "Move such nodes one at a time",
	})
	RuleEvicts = define("evicts", Help{
		GivenBy: GivenBy{Move: Note},
		Summary: "The pods that `--drain` evicts",
		Symptom: "Their emptyDirs go with them",
		Remedy:  "Use `--stop-pods` to keep emptyDirs that are on disk",
	})
	RuleCordoned = define("cordoned", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "The node could not be uncordoned",
		Symptom: "No pod is scheduled on it",
		Remedy:  "`kubectl uncordon NODE`",
	})
	RuleAddOns = define("add-ons", Help{
		GivenBy: GivenBy{Move: Note},
		Summary: "Add-ons must be deployed for the new root",
		Symptom: "One written for another root fails",
		Remedy:  "Deploy them for the root that the finding names",
	})
	RuleNotRunning = define("not-running", Help{
		GivenBy: GivenBy{Move: Note},
		Summary: "No kubelet is up, so no start will prove the new layout",
		Symptom: "A fault would show only at the first start",
		Remedy:  "Put off `--finish` until a kubelet has run",
	})
	RuleReinstall = define("reinstall", Help{
		GivenBy: GivenBy{Move: Note},
		Summary: "The installer writes the root's setting afresh. A warning on MicroK8s",
		Symptom: "The kubelet goes back to its earlier root",
		Remedy:  "Give the installer the same setting",
	})
	RuleReset = define("reset", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "A reset leaves the new root behind. A note if it leaves only files and keys",
		Symptom: "Deleting it with volumes still mounted destroys their data",
		Remedy:  "Keep `/var/lib/kubelet` as `--root`, and give `--data`",
	})
	RuleSelinux = define("selinux", Help{
		GivenBy: GivenBy{Move: Note},
		Summary: "SELinux labels are copied, but the policy does not know the new place",
		Symptom: "A relabelling would undo them",
		Remedy:  "Add the equivalence that the finding gives",
	})
	RuleOldBind = define("old-bind", Help{
		GivenBy: GivenBy{Move: Note},
		Summary: "A bind from an earlier move stays",
		Symptom: "The kubelet does not start without it",
		Remedy:  "`reroot move --unbind --apply`, once this move is finished",
	})
	RuleOldFiles = define("old-files", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "After `--unbind`, a directory still holds a kubelet's files and keys, images or logs",
		Symptom: "They take space, and nothing uses them",
		Remedy:  "Delete them by hand, once `reroot doctor` finds no mount there",
	})
	RuleKeptFiles = define("kept-files", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "Files were not deleted, as they are newer than the copy, open or mounted",
		Symptom: "The old disk is not freed",
		Remedy:  "Take what you need, and delete them by hand",
	})
	RuleKeptCopy = define("kept-copy", Help{
		GivenBy: GivenBy{Move: Warning},
		Summary: "A rollback could not carry the new copy back",
		Symptom: "The kubelet's files, the images or the logs are as they were before the move",
		Remedy:  "Take what you need from the new copy, and delete it by hand",
	})
)

// What a cluster's move adds to its nodes' findings.
var (
	RuleCannotFollow = define("cannot-follow", Help{
		GivenBy: GivenBy{ClusterMove: Error},
		Summary: "An add-on would be wrong for the new root, and nothing would fix its pods as their nodes move. A warning if it has no pod on those nodes now",
		Symptom: "Its driver would not register on a moved node",
		Remedy:  "Run the command that the finding gives, usually `reroot install`",
	})
	RuleUnownedPod = define("unowned-pod", Help{
		GivenBy: GivenBy{ClusterMove: Error},
		Summary: "A pod must go, and nothing would replace it. A warning with `--force`, unless it is a static pod",
		Symptom: "The pod would be gone for good",
		Remedy:  "Take it away yourself, or add `--force`",
	})
	RuleBudget = define("disruption-budget", Help{
		GivenBy: GivenBy{ClusterMove: Error},
		Summary: "A disruption budget can never let a node's pods go. A warning if it allows none now, or only if replacements run on other nodes",
		Symptom: "The eviction would wait until `--timeout`, and the node be put back",
		Remedy:  "Add replicas, or relax the budget for the time of the move",
	})
	RuleSkippedNode = define("skipped-node", Help{
		GivenBy: GivenBy{ClusterMove: Warning},
		Summary: "A node runs Windows, has no systemd, is down or is not Ready. The others are moved, and the exit status is 1",
		Symptom: "The cluster is left with mixed roots",
		Remedy:  "Run the command again when the node is back, or leave it out with `--selector`",
	})
	RuleMoveFailed = define("move-failed", Help{
		GivenBy: GivenBy{ClusterMove: Error},
		Summary: "A node could not be asked, or its move failed and was undone",
		Symptom: "No further node is moved",
		Remedy:  "Remove the cause, and run the command again",
	})
)

// What config and link tell.
var (
	RuleNewNodesOnly = define("new-nodes-only", Help{
		GivenBy: GivenBy{Config: Warning},
		Summary: "The setting moves no data. A note for kubeadm and kind",
		Symptom: "A node that has run leaves its pods and volumes behind",
		Remedy:  "On such a node, run `reroot move` first",
	})
	RuleResetLeavesRoot = define("reset-leaves-root", Help{
		GivenBy: GivenBy{Config: Note},
		Summary: "A reset or an uninstall leaves this root behind, with its volumes mounted",
		Symptom: "Deleting it then destroys their data",
		Remedy:  "Drain the node before a reset, and run `reroot doctor` before you delete anything",
	})
	RuleOverridden = define("overridden", Help{
		GivenBy: GivenBy{Config: Error},
		Summary: "A later drop-in replaces `kubelet-arg`, or sets another root",
		Symptom: "The kubelet does not get this root",
		Remedy:  "Run the command on that file too",
	})
	RuleRestartPods = define("restart-pods", Help{
		GivenBy: GivenBy{Link: Note},
		Summary: "Pods that mount the standard path now keep the old directory",
		Symptom: "They still miss the kubelet's socket",
		Remedy:  "Restart them once the link is made",
	})
	RuleRestartKubelet = define("restart-kubelet", Help{
		GivenBy: GivenBy{Link: Warning},
		Summary: "The kubelet may itself be using the link that is removed",
		Symptom: "Plugins cannot reach it",
		Remedy:  "Restart it once the link is gone",
	})
	RuleLinkInMemory = define("link-in-memory", Help{
		GivenBy: GivenBy{Link: Warning},
		Summary: "The standard path is on a tmpfs",
		Symptom: "A reboot removes the link",
		Remedy:  "Run `reroot link --apply` at each boot",
	})
	RuleNoKubelet = define("no-kubelet", Help{
		GivenBy: GivenBy{Link: Note, Move: Note},
		Summary: "No kubelet runs here, or none yet",
		Symptom: "A link leads nowhere for now, and a controller has nothing to move",
		Remedy:  "None is needed",
	})
	RuleNotChecked = define("not-checked", Help{
		GivenBy: GivenBy{Check: Warning, Doctor: Warning, Rescue: Warning, ClusterDoctor: Warning, Install: Warning, Move: Warning, Config: Warning, ClusterMove: Warning},
		Summary: "Something was seen and not judged, or a check could not be made. A note if it was not asked for, or is likely to be harmless",
		Symptom: "A fault of that kind would go unreported",
		Remedy:  "Check it as the finding says, or remove the cause and run the command again",
	})
)
