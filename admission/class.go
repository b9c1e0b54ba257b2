package admission

// A Class is a kind of work with a bucket of its own.
type Class uint8

const (
	// Initial work may create a resource, which is expensive.
	Initial Class = iota
	// Existing work reads a resource that exists: cheap, but it may last.
	Existing
	// Subset work queries the database although its resource exists.
	Subset
)

var classNames = [...]string{Initial: "initial", Existing: "existing", Subset: "subset"}

// Classes returns every class, in numeric order.
func Classes() []Class { return []Class{Initial, Existing, Subset} }

// String returns the name that metrics, spans and refusals use.
func (c Class) String() string { return classNames[c] }

// MarshalText encodes the class as its name.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }
