// Spins under main.main > main.cold > [main.middle > main.inner, both inlined].
package main

var sink int

func inner(i int) {
	sink ^= sink<<3 + i // the hot line
}

func middle(i int) {
	inner(i) // the call of inner
	sink++
}

//go:noinline
func cold(rounds int) {
	for i := 0; i < rounds; i++ {
		middle(i) // the call of middle
	}
}

func main() {
	cold(100_000_000)
}
