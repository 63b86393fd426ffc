package main

import (
	"math/rand"

	"github.com/emirpasic/gods/lists/doublylinkedlist"
	"github.com/emirpasic/gods/trees/binaryheap"
	"github.com/emirpasic/gods/trees/btree"
	"github.com/emirpasic/gods/trees/redblacktree"
)

func shuffled(size int) []int {
	return rand.New(rand.NewSource(1)).Perm(30 * size)
}

func trees(size int) int {
	binary, wide := redblacktree.NewWithIntComparator(), btree.NewWithIntComparator(4)
	for place, key := range shuffled(size) {
		binary.Put(key, place)
		wide.Put(key, place)
		binary.Floor(key / 2)
		binary.Ceiling(key / 2)
		binary.Remove(key / 3)
		wide.Remove(key / 3)
	}
	return len(binary.Keys()) + len(wide.Keys()) + wide.Height()
}

func heap(size int) int {
	queue, sum := binaryheap.NewWithIntComparator(), 0
	for _, key := range shuffled(size) {
		queue.Push(key)
	}
	for least, ok := queue.Pop(); ok; least, ok = queue.Pop() {
		sum += least.(int)
	}
	return sum
}

func list(size int) int {
	items := doublylinkedlist.New(0)
	for place, key := range shuffled(size) {
		if !items.Contains(key) {
			items.Add(key)
		}
		items.Get(place / 3)
		items.Swap(place/2, place/4)
	}
	return len(items.Values())
}

func main() {
	run(map[string]func(int) int{"trees": trees, "heap": heap, "list": list})
}
