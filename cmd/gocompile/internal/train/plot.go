package train

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const plotName = "loss.svg"

// The plot's size, and the edges of the area within its axes.
const (
	plotWidth, plotHeight = 720, 400
	plotLeft, plotRight   = 56, 696
	plotTop, plotBottom   = 44, 356

	trainingColor, validationColor = "#2a6fbb", "#d1600a"
)

// A scale maps values to pixels.
type scale struct{ low, high, from, to float64 }

func (s scale) at(value float64) float64 { return s.from + (s.to-s.from)*(value-s.low)/(s.high-s.low) }

// tickSpacing returns 1, 2 or 5 times a power of ten, so that a span has at most seven ticks.
func tickSpacing(span float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(span/6)))
	for _, factor := range []float64{1, 2, 5} {
		if span <= 6*factor*power {
			return factor * power
		}
	}
	return 10 * power
}

// A point is a loss at a step, or their means over some steps.
type point struct{ step, loss float64 }

// points averages neighbours until there is at most one point to a pixel.
func (c curve) points() (points []point) {
	each := len(c.Steps)/(plotRight-plotLeft) + 1
	for first := 0; first < len(c.Steps); first += each {
		var p point
		n := min(each, len(c.Steps)-first)
		for i := first; i < first+n; i++ {
			p.step, p.loss = p.step+float64(c.Steps[i])/float64(n), p.loss+float64(c.Values[i])/float64(n)
		}
		points = append(points, p)
	}
	return points
}

// plot draws the losses of a run that is to take so many steps.
func (h history) plot(steps int) []byte {
	training, validation := h.Loss.points(), h.Validation.points()
	low, high := 0.0, 0.0
	for i, p := range slices.Concat(training, validation) {
		if high = max(high, p.loss); i == 0 || p.loss < low {
			low = p.loss
		}
	}
	dx, dy := max(1, tickSpacing(float64(steps))), tickSpacing(max(high-low, high/100, 1e-3))
	x := scale{0, float64(steps), plotLeft, plotRight}
	y := scale{math.Floor(low/dy) * dy, (math.Floor(high/dy) + 1) * dy, plotBottom, plotTop}

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#333">`, plotWidth, plotHeight)
	add(`<rect width="100%%" height="100%%" fill="white"/>`)
	add(`<text x="%d" y="24" font-size="14" font-weight="bold">Loss per token</text>`, plotLeft)
	add(`<text x="%d" y="%d" text-anchor="middle">step</text>`, (plotLeft+plotRight)/2, plotHeight-8)
	for i := math.Round(y.low / dy); i <= math.Round(y.high/dy); i++ {
		add(`<path d="M%d %.1fH%d" stroke="#e2e2e2"/>`, plotLeft, y.at(i*dy), plotRight)
		add(`<text x="%d" y="%.1f" text-anchor="end">%.*f</text>`, plotLeft-8, y.at(i*dy)+4, max(0, -int(math.Floor(math.Log10(dy)+0.01))), i*dy)
	}
	for step := 0.0; step <= x.high; step += dx {
		add(`<path d="M%.1f %dv5" stroke="#888"/><text x="%.1[1]f" y="%[3]d" text-anchor="middle">%.0f</text>`, x.at(step), plotBottom, plotBottom+19, step)
	}
	draw := func(name, color string, legendAt int, c curve, points []point) {
		if len(points) == 0 {
			return
		}
		var line strings.Builder
		for _, p := range points {
			fmt.Fprintf(&line, "%.1f,%.1f ", x.at(p.step), y.at(p.loss))
			if len(points) <= 40 {
				add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x.at(p.step), y.at(p.loss), color)
			}
		}
		add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5" stroke-linejoin="round"/>`, &line, color)
		add(`<text x="%d" y="24" text-anchor="end" fill="%s">— %s, last %.4f</text>`, legendAt, color, name, c.Values[len(c.Values)-1])
	}
	draw("training", trainingColor, plotRight-170*min(1, len(validation)), h.Loss, training)
	draw("validation", validationColor, plotRight, h.Validation, validation)
	add(`</svg>`)
	return []byte(svg.String())
}
