package admission_test

import (
	"context"
	"fmt"

	"github.com/gatekeeper/gatekeeper/admission"
)

func ExampleBucket() {
	bucket := admission.NewBucket(admission.Settings{Limit: 1})

	permit, err := bucket.Acquire(context.Background(), admission.Ticket{Client: "a"})
	if err != nil {
		return
	}
	defer permit.Release()

	_, err = bucket.Acquire(context.Background(), admission.Ticket{Client: "b"})
	fmt.Println(err, "- retry after", bucket.RetryAfter(0))
	// Output: admission: the queue is full - retry after 1s
}
