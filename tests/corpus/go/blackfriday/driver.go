package main

import "github.com/russross/blackfriday/v2"

const extensions = blackfriday.CommonExtensions | blackfriday.Footnotes

func render(size int) int {
	return len(blackfriday.Run([]byte(sample("md", size)), blackfriday.WithExtensions(extensions)))
}

func parse(size int) int {
	return int(blackfriday.New().Parse([]byte(sample("md", size))).Type)
}

func main() {
	run(map[string]func(int) int{"render": render, "parse": parse})
}
