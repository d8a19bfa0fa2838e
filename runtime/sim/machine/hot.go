package machine

// These are the operations on which kernels spend most of their time. Each has its loop written out,
// which spares it a call for every lane.

func addLanes(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] + b[i]
	}
}

func subtractLanes(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] - b[i]
	}
}

func multiplyLanes(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] * b[i]
	}
}

func andLanes(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] & b[i]
	}
}

func orLanes(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] | b[i]
	}
}

func xorLanes(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] ^ b[i]
	}
}

func shiftLanesLeft(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] << uint32(b[i])
	}
}

func (w width) shiftLanesRight(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = a[i] & w.mask >> uint32(b[i])
	}
}

func (w width) extendLanes(d, a, _, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = w.extend(a[i])
	}
}

func addSingles(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = fromFloat(toFloat(a[i]) + toFloat(b[i]))
	}
}

func subtractSingles(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = fromFloat(toFloat(a[i]) - toFloat(b[i]))
	}
}

func multiplySingles(d, a, b, _ *lanes, n int) {
	for i := range d[:n] {
		d[i] = fromFloat(toFloat(a[i]) * toFloat(b[i]))
	}
}
