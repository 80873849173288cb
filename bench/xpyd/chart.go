package main

import (
	"html/template"
	"image/color"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const width, height, legendWidth vg.Length = 440, 260, 75

func rgb(hex uint32) color.Color {
	return color.RGBA{uint8(hex >> 16), uint8(hex >> 8), uint8(hex), 255}
}

var (
	// Okabe and Ito's colours, which stay apart for colour-blind readers.
	lineColors  = []color.Color{rgb(0x000000), rgb(0x999999), rgb(0x0072b2), rgb(0xe69f00), rgb(0x009e73), rgb(0xcc79a7), rgb(0xd55e00), rgb(0x56b4e9)}
	phaseColors = []color.Color{rgb(0xe69f00), rgb(0x0072b2), rgb(0xd55e00), rgb(0x56b4e9), rgb(0xbbbbbb)}
)

func init() { plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"} }

// chart is a plot with its legend beside it, where it hides no data.
type chart struct {
	*plot.Plot
	legend plot.Legend
}

func newChart(xLabel, yLabel string) *chart {
	c := &chart{plot.New(), plot.NewLegend()}
	c.X.Label.Text, c.Y.Label.Text = xLabel, yLabel
	c.X.Tick.Marker, c.Y.Tick.Marker = plot.TickerFunc(roundTicks), plot.TickerFunc(roundTicks)
	c.legend.Top, c.legend.Left, c.legend.TextStyle.Font.Size, c.legend.ThumbnailWidth, c.legend.Padding = true, true, 10, 16, 3
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = rgb(0xe8e8e8), rgb(0xe8e8e8)
	c.Add(grid)
	return c
}

func (c *chart) line(index int, name string, points plotter.XYs, marked bool) error {
	line, marks, err := plotter.NewLinePoints(points)
	if err != nil {
		return err
	}
	line.Color, line.Width = lineColors[index%len(lineColors)], 1.6
	marks.Color, marks.Shape, marks.Radius = line.Color, plotutil.Shape(index), 3
	c.Add(line)
	if !marked {
		c.legend.Add(name, line)
		return nil
	}
	c.Add(marks)
	c.legend.Add(name, line, marks)
	return nil
}

// guide draws a dashed line.
func (c *chart) guide(from, to plotter.XY) {
	c.Add(&plotter.Line{XYs: plotter.XYs{from, to}, LineStyle: draw.LineStyle{Color: rgb(0x666666), Width: 0.8, Dashes: []vg.Length{4, 3}}})
}

func tick(value float64) plot.Tick {
	return plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 32)}
}

// roundTicks are about five multiples of 1, 2 or 5 times a power of ten.
func roundTicks(low, high float64) (ticks []plot.Tick) {
	step := math.Pow(10, math.Floor(math.Log10((high-low)/6)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > 6 {
			step *= factor
		}
	}
	for i := math.Ceil(low / step); i*step <= high; i++ {
		ticks = append(ticks, tick(i*step))
	}
	return ticks
}

// logarithmic is called once the data is in. An axis with none gets a range all the same.
func logarithmic(axis *plot.Axis) {
	if axis.Min > axis.Max {
		axis.Min, axis.Max = 1, 10
	}
	axis.Min, axis.Max, axis.Scale = axis.Min/1.1, max(axis.Max*1.1, 3*axis.Min), plot.LogScale{}
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		factors := []float64{1, 2, 5}
		if high/low > 2000 {
			factors = factors[:1]
		}
		for power := math.Floor(math.Log10(low)); power <= math.Log10(high); power++ {
			for _, factor := range factors {
				if value := factor * math.Pow(10, power); value >= low && value <= high {
					ticks = append(ticks, tick(value))
				}
			}
		}
		return ticks
	})
}

// svg returns the chart as an element of a page, unless there was an error in making it.
func (c *chart) svg(err error) (template.HTML, error) {
	if err != nil {
		return "", err
	}
	canvas := vgsvg.New(width, height)
	whole := draw.New(canvas)
	c.Draw(draw.Crop(whole, 0, -legendWidth-10, 0, -6))
	c.legend.Draw(draw.Crop(whole, width-legendWidth, 0, 0, -6))
	var text strings.Builder
	if _, err := canvas.WriteTo(&text); err != nil {
		return "", err
	}
	// The library escapes text, and names a font that few readers have. Arial has its widths.
	_, element, _ := strings.Cut(text.String(), "<svg")
	return template.HTML("<svg" + strings.ReplaceAll(element, "Liberation Sans", "Liberation Sans,Arial,sans-serif")), nil
}
