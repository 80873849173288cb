package handoff

import (
	"testing"

	"github.com/zeebo/xxh3"
)

// damagingSink changes a chunk just before it would copy it, as another process can in shared memory.
type damagingSink struct{}

func (damagingSink) WriteBlocks(_, _, _ int, src []byte) error {
	src[0] ^= 1
	return nil
}

func TestDamageDuringTheCopyChangesTheChecksum(t *testing.T) {
	data := make([]byte, 64)
	sent := xxh3.Hash(data)
	if sum, err := (HostPath{BlockBytes: len(data)}).Write(damagingSink{}, Chunk{Layers: 1, Count: 1}, data); err != nil || sum == sent {
		t.Errorf("the checksum is %x, as it was when sent (%v)", sum, err)
	}
}
