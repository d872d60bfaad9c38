//go:build e2e

package bench_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

type measure string

const (
	rate         measure = "claims/s"
	medianWait   measure = "median wait, s"
	deleteRate   measure = "deletes/s"
	writesEach   measure = "writes/claim"
	cpuPerClaim  measure = "CPU ms/claim"
	idleMemory   measure = "idle MiB"
	peakMemory   measure = "peak MiB"
	singleMedian measure = "one claim, ms"
	singleP99    measure = "one claim p99, ms"
)

var (
	contenders = []string{stock, tunedBeside, beside, tuned, takeover, floorAPI, standalone, floorBolt}
	measures   = []measure{rate, medianWait, deleteRate, writesEach, cpuPerClaim, idleMemory, peakMemory, singleMedian, singleP99}
)

type cell struct {
	contender string
	measure   measure
}

// results holds each round's figure, in ascending order.
type results map[cell][]float64

func (r results) add(contender string, m measure, value float64) {
	r[cell{contender, m}] = append(r[cell{contender, m}], value)
	slices.Sort(r[cell{contender, m}])
}

func (r results) median(contender string, m measure) float64 {
	values := r[cell{contender, m}]
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func (r results) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "median (least-most)")
	for _, m := range measures {
		fmt.Fprint(table, "\t", m)
	}
	for _, contender := range contenders {
		fmt.Fprint(table, "\n", contender)
		for _, m := range measures {
			fmt.Fprint(table, "\t")
			if values := r[cell{contender, m}]; len(values) > 0 {
				fmt.Fprintf(table, "%s (%s-%s)", figure(r.median(contender, m)), figure(values[0]), figure(values[len(values)-1]))
			}
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // to standard output
	for _, ratio := range []struct {
		of, to  string
		measure measure
	}{
		{takeover, tuned, rate}, {takeover, stock, rate}, {takeover, floorAPI, rate},
		{beside, tunedBeside, rate}, {beside, tunedBeside, writesEach}, {beside, tunedBeside, idleMemory}, {takeover, tuned, peakMemory},
		{standalone, tuned, rate}, {standalone, stock, rate}, {standalone, floorBolt, rate},
		{standalone, tuned, singleMedian}, {standalone, tuned, singleP99},
	} {
		fmt.Fprintf(out, "%6s  %s: %s / %s\n", figure(r.median(ratio.of, ratio.measure)/r.median(ratio.to, ratio.measure)), ratio.measure, ratio.of, ratio.to)
	}
}

// chart draws the rates as bars, on a logarithmic scale from 1 to 10,000.
func (r results) chart() []byte {
	const left, decade, row = 250, 110, 28
	var svg bytes.Buffer
	height := row*len(contenders) + 60
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13">`+"\n", height)
	fmt.Fprintf(&svg, `<rect width="760" height="%d" fill="#fff"/><text x="%d" y="20" font-weight="bold">Claims bound per second (logarithmic)</text>`+"\n", height, left)
	for power := range 5 {
		x := left + power*decade
		fmt.Fprintf(&svg, `<path d="M%d 30V%d" stroke="#ddd"/><text x="%[1]d" y="%[3]d" text-anchor="middle" fill="#666">%.0[4]f</text>`+"\n", x, height-26, height-10, math.Pow10(power))
	}
	for i, contender := range contenders {
		value, y, colour := r.median(contender, rate), 34+i*row, "#999"
		if strings.HasPrefix(contender, "chandler") {
			colour = "#1f6feb"
		} else if strings.HasPrefix(contender, "floor") {
			colour = "#d5d5d5"
		}
		width := max(math.Log10(value), 0) * decade
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="20" fill="%s"/><text x="%.0f" y="%[2]d">%[9]s</text>`+"\n",
			left-8, y+15, contender, left, y, width, colour, left+width+6, figure(value))
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
