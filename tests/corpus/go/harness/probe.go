// Package probe has the function that tools/probes.py calls.
package probe

import (
	"os"
	"strconv"
)

var (
	mutant, first, last = setting("MUTANT"), setting("FIRST"), setting("LAST")
	seen                = map[int]bool{}
	steps               int
)

func setting(name string) int {
	value, err := strconv.Atoi(os.Getenv("PROBE_" + name))
	if err != nil {
		panic(err)
	}
	return value
}

// At reports whether this is the chosen mutant.
func At(number int) bool {
	steps++
	if steps > first && !seen[number] {
		seen[number] = true
		println("probe", number)
	}
	if steps == last {
		os.Exit(77)
	}
	return number == mutant
}
