package operators

// joinKind says which sides of a join keep their rows that have no match.
type joinKind struct {
	verb        string
	left, right bool
}

// keeps reports whether there is a result when just these sides have a row.
func (k joinKind) keeps(left, right bool) bool {
	return left && (right || k.left) || right && k.right
}

// combination makes a join's result. A side without a row is nil. The values are
// its to keep, but the pointers are scratch, so an inner join allocates nothing.
type combination[L, R, O any] func(*L, *R) O

func innerOf[L, R, O any](f func(L, R) O) combination[L, R, O] {
	return func(l *L, r *R) O { return f(*l, *r) }
}

func leftOf[L, R, O any](f func(L, *R) O) combination[L, R, O] {
	return func(l *L, r *R) O { return f(*l, owned(r)) }
}

func fullOf[L, R, O any](f func(*L, *R) O) combination[L, R, O] {
	return func(l *L, r *R) O { return f(owned(l), owned(r)) }
}

func owned[T any](scratch *T) *T {
	if scratch == nil {
		return nil
	}
	return new(*scratch)
}
