package stall

import (
	"net"
	"testing"
)

func TestSocketIsFoundByItsAddresses(t *testing.T) {
	for name, addr := range map[string]string{
		"IPv4": "127.0.0.1:0",
		"IPv6": "[::1]:0",
	} {
		t.Run(name, func(t *testing.T) {
			l, err := net.Listen("tcp", addr)
			if err != nil {
				t.Skip(err)
			}
			defer l.Close()
			client, err := net.Dial("tcp", l.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			server, err := l.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			_, _ = server.Write([]byte("hello"))
			_, _ = client.Write([]byte("x")) // it carries the acknowledgement
			_, _ = server.Read(make([]byte, 1))

			local, remote := server.LocalAddr().(*net.TCPAddr).AddrPort(), server.RemoteAddr().(*net.TCPAddr).AddrPort()
			got, err := lookUp(local, remote)
			want, _ := connState(server.(*net.TCPConn))
			if err != nil || got != want || got.acked < 5 {
				t.Errorf("got %+v, %v, want %+v with 5 bytes taken", got, err, want)
			}
			if _, err := lookUp(local, local); err == nil {
				t.Error("got a socket for addresses that have none")
			}
		})
	}
}

func FuzzDecodeAnswer(f *testing.F) {
	header := make([]byte, 16+diagHeaderSize)
	header[4] = 20
	f.Add(append(header, 8, 0, 2, 0, 1, 2, 3, 4))
	f.Fuzz(func(t *testing.T, b []byte) {
		if state, err := decodeAnswer(b); err != nil && state != (tcpState{}) {
			t.Errorf("got %+v beside %v, want no state", state, err)
		}
	})
}
