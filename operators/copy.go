package operators

import "github.com/millrace-stream/millrace/internal/deepcopy"

// copier returns, for one task, a function whose result shares nothing mutable
// with its argument. It returns nil if T needs none.
func copier[T any]() func(T) T {
	isolate, scratch := deepcopy.Isolator[T](), new(T)
	if isolate == nil {
		return nil
	}
	return func(v T) T {
		*scratch = v
		isolate(scratch)
		return *scratch
	}
}

// isolating is copier with a result that is never nil.
func isolating[T any]() func(T) T {
	if copyOf := copier[T](); copyOf != nil {
		return copyOf
	}
	return asIs[T]
}
