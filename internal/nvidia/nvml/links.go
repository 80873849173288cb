package nvml

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// Link is how two GPUs reach each other.
type Link struct {
	// From and To are indexes of boards, the lower first.
	From, To int
	// NVLinks counts the active links that join the two, directly or through switches.
	NVLinks int
	// PCIe names the farthest thing that their PCIe path crosses, or is empty if unknown.
	PCIe string
	// PeerAccess says that one can read the other's memory without the host's help.
	PeerAccess bool
}

var pcieLevels = map[nvml.GpuTopologyLevel]string{
	nvml.TOPOLOGY_INTERNAL:   "one board",
	nvml.TOPOLOGY_SINGLE:     "one switch",
	nvml.TOPOLOGY_MULTIPLE:   "several switches",
	nvml.TOPOLOGY_HOSTBRIDGE: "one host bridge",
	nvml.TOPOLOGY_NODE:       "several host bridges",
	nvml.TOPOLOGY_SYSTEM:     "several NUMA nodes",
}

type pciAddress struct{ domain, bus, device uint32 }

func addressOf(info nvml.PciInfo) pciAddress { return pciAddress{info.Domain, info.Bus, info.Device} }

// linkEnd is a GPU, and where its active NVLinks lead.
type linkEnd struct {
	index      int
	device     nvml.Device
	address    pciAddress
	toGPUs     map[pciAddress]int
	toSwitches int
}

func (l *Library) linkEnd(index int, device nvml.Device) linkEnd {
	info, _ := get(l, "nvmlDeviceGetPciInfo", device.GetPciInfo) // if unknown, no link leads here
	end := linkEnd{index: index, device: device, address: addressOf(info), toGPUs: map[pciAddress]int{}}
	for link := range nvml.NVLINK_MAX_LINKS {
		state, err := get(l, "nvmlDeviceGetNvLinkState", func() (nvml.EnableState, nvml.Return) { return device.GetNvLinkState(link) })
		if err != nil || state != nvml.FEATURE_ENABLED {
			continue
		}
		kind, err := get(l, "nvmlDeviceGetNvLinkRemoteDeviceType", func() (nvml.IntNvLinkDeviceType, nvml.Return) {
			return device.GetNvLinkRemoteDeviceType(link)
		})
		if err == nil && kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
			end.toSwitches++
		} else if remote, err := get(l, "nvmlDeviceGetNvLinkRemotePciInfo", func() (nvml.PciInfo, nvml.Return) {
			return device.GetNvLinkRemotePciInfo(link)
		}); err == nil {
			end.toGPUs[addressOf(remote)]++
		}
	}
	return end
}

func (l *Library) links(ends []linkEnd) (links []Link) {
	for i, from := range ends {
		for _, to := range ends[i+1:] {
			link := Link{From: from.index, To: to.index, NVLinks: from.toGPUs[to.address] + min(from.toSwitches, to.toSwitches)}
			if level, err := get(l, "nvmlDeviceGetTopologyCommonAncestor", func() (nvml.GpuTopologyLevel, nvml.Return) {
				return from.device.GetTopologyCommonAncestor(to.device)
			}); err == nil {
				link.PCIe = pcieLevels[level]
			}
			status, err := get(l, "nvmlDeviceGetP2PStatus", func() (nvml.GpuP2PStatus, nvml.Return) {
				return from.device.GetP2PStatus(to.device, nvml.P2P_CAPS_INDEX_READ)
			})
			link.PeerAccess = err == nil && status == nvml.P2P_STATUS_OK
			links = append(links, link)
		}
	}
	return links
}
