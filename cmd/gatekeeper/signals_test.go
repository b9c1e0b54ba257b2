package main

import (
	"syscall"
	"testing"
)

func TestHangupEndsNothing(t *testing.T) {
	release := make(chan struct{})
	g := gateBefore(t, slowElectric(release))
	slow := send(t, g.URL, snapshot+"slow")
	awaitMetric(t, g, 1, "gatekeeper_permits_in_use")
	sendSignal(t, g, syscall.SIGHUP)
	if _, err := g.Await(t.Context(), "SIGHUP reloads the certificate, and no setting"); err != nil {
		t.Fatal(err)
	}
	close(release)
	mentions(t, slow.answer(t), "200 [slow]")
	mentions(t, send(t, g.AdminURL, "GET /readyz").answer(t), "200")
}
