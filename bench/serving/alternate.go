package main

// figures are what one side showed in one round, by name.
type figures map[string]float64

// series has each figure of one side, round by round.
type series map[string][]float64

type side func() (figures, error)

// alternate measures the sides in turn. Each round starts with another.
func (b *bench) alternate(sides ...side) ([]series, error) { return alternate(b.rounds, sides...) }

func alternate(rounds int, sides ...side) ([]series, error) {
	all := make([]series, len(sides))
	for i := range all {
		all[i] = series{}
	}
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			measured, err := sides[i]()
			if err != nil {
				return nil, err
			}
			for name, value := range measured {
				all[i][name] = append(all[i][name], value)
			}
		}
	}
	return all, nil
}
