package statestore

import "github.com/millrace-stream/millrace/internal/keytable"

type queued struct {
	at    int64
	index keytable.Index
}

// timeQueue is a binary heap, earliest first. container/heap would allocate for
// every element.
type timeQueue []queued

func (q *timeQueue) push(x queued) {
	h := append(*q, x)
	i := len(h) - 1
	for ; i > 0 && h[(i-1)/2].at > x.at; i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i], *q = x, h
}

func (q *timeQueue) pop() queued {
	h := *q
	top, n := h[0], len(h)-1
	x, i := h[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && h[child+1].at < h[child].at {
			child++
		}
		if h[child].at >= x.at {
			break
		}
		h[i], i = h[child], child
	}
	h[i], *q = x, h[:n]
	return top
}
