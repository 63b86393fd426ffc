// Runs a driver's job: `driver JOB SIZE ROUNDS`.
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

var total int

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sample(extension string, copies int) string {
	return strings.Repeat(string(must(os.ReadFile("sample."+extension))), copies)
}

func run(jobs map[string]func(size int) int) {
	job, size := jobs[os.Args[1]], must(strconv.Atoi(os.Args[2]))
	fmt.Println("ready")
	for rounds := must(strconv.Atoi(os.Args[3])); rounds > 0; rounds-- {
		total += job(size)
	}
}
