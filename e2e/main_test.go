package e2e

import (
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestMain(m *testing.M) { gatetest.Main(m) }
