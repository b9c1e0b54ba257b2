package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/http"
)

// A Key identifies a resource. It is a truncated SHA-256, so it is the same in
// every process, and no client can aim at another resource's key.
type Key [16]byte

// KeyOf returns the key of a list of strings. Different lists give different
// keys, wherever the breaks between their parts fall.
func KeyOf(parts ...string) Key {
	text := make(keyText, 0, keyRoom)
	for _, part := range parts {
		text = text.add(part)
	}
	return text.key()
}

// WithHeaders returns a key that also depends on the named headers of r. Names
// must be in canonical form; "Host" is r.Host.
func (k Key) WithHeaders(r *http.Request, names ...string) Key {
	text := append(make(keyText, 0, keyRoom), k[:]...)
	for _, name := range names {
		text = text.add(name)
		if name == "Host" {
			text = text.add(r.Host)
		}
		for _, value := range r.Header[name] {
			text = text.add(value)
		}
		text = text.mark()
	}
	return text.key()
}

// String returns the short form by which logs and pages show a key.
func (k Key) String() string { return hex.EncodeToString(k[:4]) }

// MarshalText encodes the key in its short form. The whole would let a reader
// confirm a guess at a where clause.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// keyRoom is enough for most requests to be hashed without an allocation.
const keyRoom = 384

// keyText is what a key is the hash of. Each field is followed by its length, so
// the text reads back in only one way, from its end.
type keyText []byte

func (t keyText) add(s string) keyText { return append(t, s...).end(len(t)) }

// addDecoded adds s with its percent escapes decoded, and with plus in place of
// each '+'. A malformed escape stands for itself, as it does in Electric.
func (t keyText) addDecoded(s string, plus byte) keyText {
	return keyText(appendDecoded(t, s, plus)).end(len(t))
}

func (t keyText) end(start int) keyText {
	return binary.BigEndian.AppendUint32(t, uint32(len(t)-start))
}

// mark ends a group of fields, with a length that no field has.
func (t keyText) mark() keyText { return append(t, 0xff, 0xff, 0xff, 0xff) }

func (t keyText) key() Key {
	sum := sha256.Sum256(t)
	return Key(sum[:len(Key{})])
}
