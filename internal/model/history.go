package model

// history is what a [Client] has seen of its server. The zero history is ready to use.
type history struct{}
