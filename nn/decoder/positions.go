package decoder

import "github.com/gocompile/gocompile/tensor"

// Positions tells a [Block] where each token stands. A forward pass computes it
// once for all blocks; a wrapper only hands it on.
type Positions struct{ *pass }

// A pass is what the blocks of one forward pass share.
type pass struct {
	// position broadcasts against [batch, seq, 1, 1], in F32.
	position *tensor.Tensor
	// packed [batch, seq] has each token's position in its document, or is nil if a row is one document.
	packed *tensor.Tensor
	// turns has the angles of each of the model's RoPEs.
	turns []turns
	// past has what the blocks kept of earlier calls, or is nil. With it, packed gives the tokens' rows there.
	past    *Cache
	balance *balance // or nil
}

// positions counts from the start of each row, unless packed gives the positions. Last is the highest position
// that the sequence reaches, or nil for the highest of these.
func (m *Model) positions(seq int, packed, last *tensor.Tensor) Positions {
	at := &pass{packed: packed}
	if packed == nil {
		at.position = tensor.Arange(seq).To(tensor.F32).Reshape(seq, 1, 1)
	} else {
		at.position = packed.To(tensor.F32).Reshape(-1, seq, 1, 1)
	}
	for _, r := range m.ropes {
		at.turns = append(at.turns, r.turnsAt(at.position, last))
	}
	return Positions{at}
}

// documents returns how far back each token's document goes within its row, as I64, or nil if a row is one document.
func (at Positions) documents() *tensor.Tensor {
	if at.packed == nil || at.past != nil {
		return nil
	}
	return at.packed.To(tensor.I64)
}

// mask is causal within each document. It is also limited to a window and to chunks, unless their sizes are 0.
func (at Positions) mask(window, chunk int) tensor.Mask {
	var causal tensor.Mask = tensor.Causal
	if chunk > 0 {
		causal = tensor.Chunked(chunk)
	}
	if reach := at.documents(); reach != nil {
		if chunk > 0 {
			reach = reach.Remainder(tensor.Scalar(chunk))
		}
		causal = func(_, _, query, key *tensor.Tensor) *tensor.Tensor {
			return key.Le(query).And(query.Sub(key).Le(reach.Unsqueeze(1).Unsqueeze(3)))
		}
	}
	return func(batch, head, query, key *tensor.Tensor) *tensor.Tensor {
		if at.past != nil {
			query = at.packed.Reshape(1, 1, -1, 1)
		}
		seen := causal(batch, head, query, key)
		if window > 0 {
			seen = seen.And(query.Sub(key).Lt(tensor.Scalar(window)))
		}
		return seen
	}
}
