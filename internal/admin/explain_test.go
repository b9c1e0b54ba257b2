package admin

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func (r *rig) explain(q Question) (answer Explanation, text string) {
	r.t.Helper()
	body, err := json.Marshal(q)
	if err != nil {
		r.t.Fatal(err)
	}
	text = r.call("POST /api/explain", string(body)).Body.String()
	if err := json.Unmarshal([]byte(text), &answer); err != nil {
		r.t.Fatalf("%s: %v", text, err)
	}
	return answer, text
}

func TestExplainTellsWhatTheGateBelieves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{KeyHeaders: []string{"X-Tenant"}}, Options{})
		r.subscribe("table=todos&takes=0s")
		r.subscribe("table=slow")
		r.subscribe("table=broken&takes=0s&status=500")
		synctest.Wait()

		const todos = "/v1/shape?takes=0s&secret=hunter2&table=todos&offset=0_0"
		for _, tt := range []struct {
			Question
			want string
		}{
			{Question{URL: "https://ann:hunter2@sync.example" + todos + "&handle=h#top"}, `"class":"existing","state":"ready"`},
			{Question{URL: " sync.example" + todos + "&handle=h\n"}, `"handle":"current"`},
			{Question{URL: todos + "&handle=hunter2"}, `"handle":"outdated"`},
			{Question{URL: todos, Method: "post"}, `"class":"subset"`},
			{Question{URL: todos, Headers: []string{"x-tenant: hunter2"}}, `"class":"initial","state":"unknown"`},
			{Question{URL: todos + "&where=hunter2"}, `"table":"todos","class":"initial","state":"unknown"`},
			{Question{URL: "/v1/shape?table=slow"}, `"permits":1`},
			{Question{URL: "/v1/shape?table=broken&takes=0s&status=500"}, `"answer":"500"`},
			{Question{URL: "/v1/health"}, "concerns no shape"},
			{Question{URL: "http://[hunter2/v1/shape"}, "the URL must be whole"},
			{Question{}, "the URL must be whole"},
			{Question{URL: todos, Headers: []string{"Bearer hunter2"}}, "header 1 must be"},
		} {
			if _, got := r.explain(tt.Question); !strings.Contains(got, tt.want) || strings.Contains(got, "hunter2") {
				t.Errorf("%+v: got %s, want %s and no secret", tt.Question, got, tt.want)
			}
		}
		if e, _ := r.explain(Question{URL: "/v1/shape?table=slow"}); e.Key != get[Permits](r, "/api/permits").Permits[0].Key {
			t.Errorf("the key is %s, and not that of the holder", e.Key)
		}
		r.expect("POST /api/explain", "hunter2", http.StatusBadRequest, "must be JSON")
		if strings.Contains(r.log.String(), "hunter2") {
			t.Errorf("the log has the secret:\n%s", &r.log)
		}
	})
}

func TestExplainRoutesAsTheGateDoes(t *testing.T) {
	r := shardedRig(t)
	r.expect("POST /api/explain", `{"url":"/v1/shape?table=todos&region=us"}`, http.StatusOK, `"upstream":"us"`)
	r.expect("POST /api/explain", `{"url":"/v1/shape?table=todos"}`, http.StatusNotFound, "would refuse this request: it names no region")
	r.expect("POST /api/explain?upstream=eu", `{"url":"/v1/shape?table=todos"}`, http.StatusOK, `"upstream":"eu"`)
}

func FuzzQuestionIsARequestOrAFixedError(f *testing.F) {
	f.Add("https://ann:pw@sync.example/v1/shape?table=todos#top", "X-Tenant: a")
	f.Add("//?%zz", "Host:")
	f.Add("mailto:a?b://", ":")
	f.Fuzz(func(t *testing.T, url, header string) {
		r, err := Question{URL: url, Headers: []string{header}}.request()
		switch {
		case err != nil && !strings.HasPrefix(err.Error(), "the URL must") && !strings.HasPrefix(err.Error(), "header 1 must"):
			t.Errorf("the error %q may repeat the question", err)
		case err == nil && (r.URL.User != nil || !strings.HasPrefix(r.URL.Path, "/")):
			t.Errorf("got %#v, want a path and no user", r.URL)
		}
	})
}
