package backend

import "time"

// Card is a GPU as a roofline has it. Its rates are for one second.
type Card struct {
	Name      string  `json:"card"`
	HalfFLOPs float64 `json:"half_flops_per_second"` // on the tensor cores, where the rate goes inversely with an element's size
	FMAFLOPs  float64 `json:"fma_flops_per_second"`  // off them
	Bandwidth float64 `json:"bytes_per_second"`
}

// Cost is what a roofline makes of some launches.
type Cost struct {
	Bytes int           `json:"bytes,omitempty"` // each element that is read once, and each that is written once
	FLOPs int           `json:"flops,omitempty"`
	Time  time.Duration `json:"modelled_ns,omitempty"`
}

// Add adds another cost to c.
func (c *Cost) Add(other Cost) {
	c.Bytes, c.FLOPs, c.Time = c.Bytes+other.Bytes, c.FLOPs+other.FLOPs, c.Time+other.Time
}
