package cuda

import "github.com/baton-serving/baton/internal/device"

const noLatent = "this device has no kernels for latent attention"

func (q *queue) StoreLatent(_, _ device.Buffer, _ device.Attention) { q.Require(false, noLatent) }

func (q *queue) LinearHeads(_, _ device.Buffer, _ device.HeadLinear) { q.Require(false, noLatent) }
