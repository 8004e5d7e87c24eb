package disk

// maxAtOnce is more than any disk is helped by. Each operation under way holds a
// thread and a descriptor, and Go ends a program that has 10,000 threads.
const maxAtOnce = 128

var turns = make(chan struct{}, maxAtOnce)

// Queue waits for a turn at the disk, for work that any number of trials may do
// at once. Until done is called, the caller must wait for nothing else.
func Queue() (done func()) {
	turns <- struct{}{}
	return func() { <-turns }
}
