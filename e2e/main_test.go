package e2e

import (
	"testing"

	"github.com/baton-serving/baton/internal/testkit/testbinary"
)

// baton is the binary under test.
var baton string

func TestMain(m *testing.M) { testbinary.Main(m, &baton) }
