package nvml

// criticalXids are those after which NVIDIA's Xid catalog has the GPU reset or
// its host restarted.
//
// NVML calls every Xid critical, but most are one application's mistake (13, 31,
// 43, 45) or mere news (63, 92). If the application was this worker, its next
// CUDA call fails; if it was a neighbour, this worker is healthy. An Xid that is
// only sometimes fatal (109, 144 to 150) shows in the driver's recovery action.
var criticalXids = map[uint64]string{
	46:  "the GPU stopped processing",
	48:  "a double-bit ECC error",
	62:  "an internal micro-controller halted",
	64:  "remapping of bad memory failed",
	74:  "an NVLink error",
	79:  "the GPU has fallen off the bus",
	95:  "an uncontained memory error",
	110: "a security fault",
	119: "the GPU's system processor timed out",
	120: "an error in the GPU's system processor",
	136: "link training failed",
	140: "an unrecovered ECC error",
	143: "the GPU failed to initialize",
	151: "key rotation failed",
	155: "an NVLink error",
	156: "a part of the GPU was retired",
	158: "a fatal timeout",
}
