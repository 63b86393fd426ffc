package main

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

func document(size int) string {
	return "[" + strings.Repeat(sample("json", 1)+",", size) + "{}]"
}

func query(size int) int {
	found := gjson.GetMany(document(size), `#(owner.last%"B*o?")#.tags.2.zone`, "#.own*.teams|@flatten", "#.{name,ratio}")
	return len(found[0].Array()) + len(found[1].Array()) + len(found[2].Value().([]any))
}

func format(size int) int {
	if !gjson.Valid(document(size)) {
		panic("the sample is not valid")
	}
	return len(gjson.Get(document(size), `@pretty:{"sortKeys":true}|@ugly|@reverse`).Raw)
}

func index(size int) int {
	text, sum := document(size), 0
	for row := 0; row < size; row++ {
		sum += int(gjson.Get(text, strconv.Itoa(row)+".replicas").Int())
	}
	return sum
}

func main() {
	run(map[string]func(int) int{"query": query, "format": format, "index": index})
}
