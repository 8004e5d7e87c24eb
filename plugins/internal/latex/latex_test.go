package latex

import (
	"strings"
	"testing"
)

func TestEqual(t *testing.T) {
	const same = `
\frac{1}{2} | 0.5 | \dfrac12 | 1/2 | \frac{2}{4} | .50 | 2^{-1} | x = \frac 1 2
\frac{\sqrt{3}}{3} | \frac{1}{\sqrt3} | sqrt(3)/3 | 3^{-1/2}
\left( 3, \frac{\pi}{2} \right) | (3,\pi/2) | (3, π/2) | \begin{pmatrix} 3 \\ \pi/2 \end{pmatrix}
1\frac{4}{5} | 9/5 | 1.8
10,\!080 | 10080 | 10,080 | \$10{,}080 | 10080.0 | 2\cdot 7!
90^\circ | 90 | 90\text{ degrees} | 090
864 \mbox{ inches}^2 | 864
x^2+2x+1 | (x+1)^2 | 1+x(x+2)
6-5i | -5i+6
1 \pm \sqrt{19} | 1-\sqrt{19}, 1+\sqrt{19} | \{1+\sqrt{19}, 1-\sqrt{19}\} | x=1+\sqrt{19} \text{ or } x=1-\sqrt{19}
x \in [-2,7) | -2 \le x < 7 | [-2, 7) | 7 > x \geq -2
(-\infty, 2) \cup (3, \infty) | (3,+\infty)\cup(-\infty,2)
(5,\infty) | x > 5
5x - 7y + 11z + 4 = 0 | 7y = 5x+11z+4
y = 2x + 3 | y=3+2x | 2x+3
\text{(C)} | C | (C) | \textbf{C}
\text{east} | East
52_8 | 52_{8} | 52
\cot x | \frac{\cos x}{\sin x}
\sqrt[3]{-8} | -2
0.\overline{3} | \frac13
\begin{pmatrix} 1 & 2 \\ 3 & 1/2 \end{pmatrix} | \begin{bmatrix}1&2\\3&0.5\\ \end{bmatrix}
\log_2 8 | 3 | \binom{3}{1} | \lfloor \pi \rfloor
2^{2000} | 2^{2000}
\text{seat}
0.333333
[-2,7]
(\pi/2, 3)
12345678901234567890
12345678901234567891
2^{2001}
52_9 + 1
1, 90
5 \text{ million}
5
x+y=5
10^{-20}
0
\infty
-\infty
\begin{pmatrix} 1 & 3 \\ 2 & 1/2 \end{pmatrix}`
	groups := strings.Split(strings.TrimSpace(same), "\n")
	for i, group := range groups {
		for j, other := range groups {
			for a := range strings.SplitSeq(group, " | ") {
				for b := range strings.SplitSeq(other, " | ") {
					if got := Equal(a, b); got != (i == j) {
						t.Errorf("Equal(%#q, %#q) = %v", a, b, got)
					}
				}
			}
		}
	}
}

func FuzzEqual(f *testing.F) {
	f.Add(`\{1\pm\sqrt[3]{x_1}, (a<b]\}`, `\frac{|x|!}{\sin^2 \text{`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if len(a) < maxLength && plain(a) != "" && !Equal(a, a) {
			t.Errorf("%q differs from itself", a)
		}
		Equal(a, b)
	})
}
