package testnet

import (
	"net"
	"testing"
)

func TestAPortThatIsReservedOrInUseIsPassedOver(t *testing.T) {
	reserveAgain := func(t *testing.T) string {
		tried.Add(-1)
		return ReservePort(t)
	}
	if reserved := ReservePort(t); reserveAgain(t) == reserved {
		t.Errorf("port %s was given twice", reserved)
	}

	var inUse string
	var listener net.Listener
	if !t.Run("a reserved port can be bound", func(t *testing.T) {
		var err error
		inUse = ReservePort(t)
		if listener, err = net.Listen("tcp", "127.0.0.1:"+inUse); err != nil {
			t.Fatal(err)
		}
	}) {
		return
	}
	defer listener.Close()
	if reserveAgain(t) == inUse {
		t.Errorf("port %s was given while a server had it", inUse)
	}
}
