package stall

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

var errNoSocket = errors.New("the kernel tells nothing of the socket")

func connState(c *net.TCPConn) (tcpState, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return tcpState{}, err
	}
	var info *unix.TCPInfo
	closed := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	if err := errors.Join(closed, err); err != nil {
		return tcpState{}, err
	}
	return stateOf(info)
}

func stateOf(info *unix.TCPInfo) (tcpState, error) {
	if info.Segs_in == 0 { // a listener, or a sandbox that leaves the counters empty
		return tcpState{}, errNoSocket
	}
	return tcpState{acked: info.Bytes_acked, backlog: info.Notsent_bytes > 0}, nil
}

// These follow sock_diag(7), the interface that ss uses. It needs no privilege.
const (
	diagInfo       = 2  // INET_DIAG_INFO
	diagHeaderSize = 72 // of struct inet_diag_msg
)

// A diagRequest is a netlink header and a struct inet_diag_req_v2.
type diagRequest struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	LocalPort, RemotePort           [2]byte
	Local, Remote                   [16]byte
	Interface                       uint32
	Cookie                          uint64
}

// lookUp finds a socket by its two addresses, which are all that a handler knows.
func lookUp(local, remote netip.AddrPort) (tcpState, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return tcpState{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	if _, err := unix.Write(fd, encodeRequest(local, remote)); err != nil {
		return tcpState{}, err
	}
	answer := make([]byte, 2048)
	n, err := unix.Read(fd, answer) // the kernel has answered during the write
	if err != nil {
		return tcpState{}, err
	}
	return decodeAnswer(answer[:n])
}

func encodeRequest(local, remote netip.AddrPort) []byte {
	req := diagRequest{
		Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (diagInfo - 1),
		States: ^uint32(0), Cookie: ^uint64(0), // any
	}
	req.Header = unix.NlMsghdr{Len: uint32(binary.Size(req)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Unmap().Is4() {
		req.Family = unix.AF_INET
	}
	copy(req.Local[:], local.Addr().Unmap().AsSlice())
	copy(req.Remote[:], remote.Addr().Unmap().AsSlice())
	binary.BigEndian.PutUint16(req.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(req.RemotePort[:], remote.Port())
	b, _ := binary.Append(nil, binary.NativeEndian, req) // its size is fixed
	return b
}

// decodeAnswer finds the struct tcp_info among the attributes of an answer.
func decodeAnswer(b []byte) (tcpState, error) {
	order := binary.NativeEndian
	if len(b) < unix.SizeofNlMsghdr+diagHeaderSize || order.Uint16(b[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return tcpState{}, errNoSocket
	}
	for b = b[unix.SizeofNlMsghdr+diagHeaderSize:]; len(b) >= unix.SizeofRtAttr; {
		size, kind := int(order.Uint16(b)), order.Uint16(b[2:])
		if size < unix.SizeofRtAttr || size > len(b) {
			break
		}
		if kind == diagInfo {
			var info unix.TCPInfo
			// Other kernels have more fields at its end, or fewer.
			copy((*[unix.SizeofTCPInfo]byte)(unsafe.Pointer(&info))[:], b[unix.SizeofRtAttr:size])
			return stateOf(&info)
		}
		b = b[min((size+3)&^3, len(b)):]
	}
	return tcpState{}, errNoSocket
}
