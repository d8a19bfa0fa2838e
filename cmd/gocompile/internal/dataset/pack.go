package dataset

import (
	"cmp"
	"slices"
)

// packWindow documents at a time share rows, which bounds the memory. Checkpoints depend on it, and on bestFit.
const packWindow = 1 << 13

// pack fills rows of seq tokens with whole documents.
func pack(documents, rows *rowStore, seq int) error {
	var row []token
	for first := 0; first < documents.count; first += packWindow {
		lengths := make([]int, min(packWindow, documents.count-first))
		for i := range lengths {
			document, err := documents.get(first + i)
			if err != nil {
				return err
			}
			lengths[i] = len(document)
		}
		for _, members := range bestFit(lengths, seq) {
			row = row[:0]
			for _, i := range members {
				document, err := documents.get(first + i)
				if err != nil {
					return err
				}
				row = append(row, document...)
			}
			if err := rows.add(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// bestFit returns the documents of each row. From the longest down, each goes into the fullest row that has room.
// Rows are then in the order of their first documents, so that training does not go from long ones to short.
func bestFit(lengths []int, seq int) (rows [][]int) {
	order := make([]int, len(lengths))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(lengths[b], lengths[a]) })

	type gap struct{ room, row int }
	var gaps []gap // by room
	byRoom := func(g gap, room int) int { return cmp.Compare(g.room, room) }
	for _, document := range order {
		g := gap{seq, len(rows)}
		if at, _ := slices.BinarySearchFunc(gaps, lengths[document], byRoom); at < len(gaps) {
			g = gaps[at]
			gaps = slices.Delete(gaps, at, at+1)
		} else {
			rows = append(rows, nil)
		}
		rows[g.row] = append(rows[g.row], document)
		if g.room -= lengths[document]; g.room > 0 {
			at, _ := slices.BinarySearchFunc(gaps, g.room, byRoom)
			gaps = slices.Insert(gaps, at, g)
		}
	}
	for _, members := range rows {
		slices.Sort(members)
	}
	slices.SortFunc(rows, func(a, b []int) int { return cmp.Compare(a[0], b[0]) })
	return rows
}
