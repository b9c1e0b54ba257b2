package collapse

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"

	"github.com/klauspost/compress/zstd"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxZstdWindow is what HTTP allows that coding (RFC 9659).
const maxZstdWindow = 8 << 20

// decoders read the content codings in which Electric's server answers.
var decoders = map[string]func(io.Reader) (io.ReadCloser, error){
	"":        func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(r), nil },
	"gzip":    func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
	"deflate": zlib.NewReader,
	"zstd": func(r io.Reader) (io.ReadCloser, error) {
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	},
}

// checkable reports whether the end of a response's body can be told from a cut that a
// proxy further in has hidden.
func checkable(header http.Header) bool {
	return decoders[header.Get("Content-Encoding")] != nil || len(header["Content-Length"]) > 0
}

// intactFor reports whether the protocol finds the body whole. That takes reading all of it,
// so it is left until a second client wants the answer.
func (a *answer) intactFor(p protocol.Protocol) bool {
	a.checked.Do(func() {
		decode := decoders[a.field("Content-Encoding")]
		if decode == nil || a.status == http.StatusNotModified || a.status == http.StatusNoContent {
			a.intact = true // it has its length, or no body
			return
		}
		body, err := decode(a.body.reader())
		if err != nil {
			return
		}
		defer body.Close()
		header := make(http.Header)
		a.copyHeader(header)
		a.intact = p.Whole(header, body)
	})
	return a.intact
}
