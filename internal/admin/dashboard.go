package admin

import (
	"cmp"
	"embed"
	"net/http"

	"github.com/go-chi/chi/v5"
)

//go:embed web
var web embed.FS

func serveDashboard(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, web, "web/"+cmp.Or(chi.URLParam(r, "name"), "index.html"))
}
