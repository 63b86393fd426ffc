package main

import (
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

func unified(size int) int {
	old := sample("md", size)
	edited := strings.NewReplacer("First", "Last", "- two\n", "", "Term", "A\nterm").Replace(old)
	diff := difflib.UnifiedDiff{A: difflib.SplitLines(old), B: difflib.SplitLines(edited), Context: 2}
	return len(must(difflib.GetUnifiedDiffString(diff)))
}

func ratio(size int) int {
	old, edited := strings.Fields(sample("yaml", size)), strings.Fields(sample("toml", size))
	isJunk := func(word string) bool { return word == "a" || word == "of" }
	return int(100 * difflib.NewMatcherWithJunk(old, edited, false, isJunk).Ratio())
}

func main() {
	run(map[string]func(int) int{"unified": unified, "ratio": ratio})
}
