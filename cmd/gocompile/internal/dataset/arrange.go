package dataset

import (
	"errors"
	"math"
)

// arrange makes the rows of a dataset that so far has a row for each document.
func (d *Dataset) arrange() error {
	if d.opts.HoldOut > 0 {
		if err := d.holdOut(); err != nil {
			return err
		}
		if err := d.HeldOut.arrange(); err != nil {
			return err
		}
	}
	if d.counts.Documents = d.rows.count; !d.opts.Pack {
		return nil
	}
	documents := d.rows
	defer documents.close()
	if d.rows = new(rowStore); d.opts.Legacy {
		return packInOrder(documents, d.rows, d.opts.Seq)
	}
	return pack(documents, d.rows, d.opts.Seq)
}

// holdOut moves a share of the documents to HeldOut. They are drawn from all over the data, and are the same for
// every seed, so that runs can be compared.
func (d *Dataset) holdOut() error {
	documents, n := d.rows, d.rows.count
	if n < 2 {
		return errors.New("there is one document, so none can be held out for --validation")
	}
	defer documents.close()
	d.rows, d.HeldOut = new(rowStore), &Dataset{SHA256: d.SHA256, opts: d.opts, rows: new(rowStore)}
	d.HeldOut.opts.HoldOut, d.HeldOut.opts.Shuffle = 0, false
	held := min(max(1, int(math.Round(d.opts.HoldOut*float64(n)))), n-1)
	for i := range n {
		into := d.rows
		if shuffled(i, n, 0, -1) < held {
			into = d.HeldOut.rows
		}
		document, err := documents.get(i)
		if err == nil {
			err = into.add(document)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
