package grade

import (
	"math/big"
	"testing"
)

// replies has each reply's number, as big.Rat reads it, or "" for none.
var replies = []struct{ text, want string }{
	// Spellings.
	{"", ""}, {"none", ""}, {"3 then 1,200.", "1200"}, {"$1,200.50", "1200.5"}, {"18.00", "18"}, {"007", "7"},
	{"-0.0", "0"}, {"is -5", "-5"}, {"-$5", "-5"}, {"$-5", "-5"}, {"\u22125", "-5"}, {"negative 5", "-5"},
	{"16-3", "3"}, {"COVID-19", "19"}, {"- 5 eggs", "5"}, {"about .5", "0.5"}, {"done.5", "5"}, {"so...5", "5"},
	{"1, 2", "2"}, {"1,2,3", "3"}, {"(3,4)", "4"}, {"1.5,2.5", "2.5"}, {"12345678901234567891", "12345678901234567891"},
	{"1,5", "1.5"}, {"0,125", "0.125"}, {"1.234,5", "1234.5"}, {"1.234.567", "1234567"}, {"3.142", "3.142"},
	{"12,34,567", "1234567"}, {"It costs 57 500 euros.", "57500"}, {"57\u202f500", "57500"}, {"1'234.5", "1234.5"},
	{"2 100-pound bags", "100"}, {"１８", "18"}, {"1e-05", "0.00001"}, {`1.5 \times 10^{3}`, "1500"},
	{"3/4", "3/4"}, {"2 1/2 cups", "2.5"}, {"2½", "2.5"}, {"on 3/4/2024", "2024"}, {"$18/day", "18"}, {"1/0", ""},
	{"The area is 18 m^2.", "18"}, {`18 \text{ cm}^{2}`, "18"}, {"It is 18, or x_1.", "18"}, {"It is 2^3", ""},
	{`\boxed{1{,}000}`, "1000"}, {`\boxed{57,\!500}`, "57500"}, {`\boxed{1,\!500}`, "1500"},
	{`\boxed{57\,500}`, "57500"}, {`\boxed{\$18.00}`, "18"}, {`\boxed{\dfrac{36}{2}}`, "18"},
	{`\boxed{-\frac12}`, "-0.5"}, {`\boxed{- 5}`, "-5"}, {`\boxed{\frac{-1}{2}}`, "-0.5"},
	{`\boxed{2\frac{1}{2}}`, "2.5"}, {`\boxed{90^\circ}`, "90"}, {`\boxed{\textbf{18}}`, "18"},
	{`\boxed{x = 18}`, "18"}, {`\boxed{18 \text{ per 2 days}}`, "18"},
	{`\boxed{\text{Janet makes 18}} in 1 day`, "18"}, {"#### 2:00 PM", "2"},

	// Marks.
	{"#### 18", "18"}, {"#### 18\nCheck: 18 / 2 = 9.", "18"}, {"#### 20\n(Without tax it would be 18.)", "20"},
	{"####18\r\nStep 3", "18"}, {"#### **$18** a day for 7 days", "18"}, {"####\n18\nCheck 9", "18"},
	{"#### 20\nWait, that is wrong.\n#### 18", "18"}, {"#### 20\nNo. Final answer: 18", "18"}, {"#### -5", "-5"},
	{"#### 1. Eggs\n16 - 7 = 9\n#### 2. Money\n9 * 2 = 18", "18"}, {"#### Step 2\nShe makes 18.", "18"},
	{"#### Final Answer\n18 dollars in 1 day", "18"}, {"18 ####", "18"}, {"#### <18>\n1 more", "18"},
	{"#### 9 * 2 = 18", "18"}, {"#### 18 (9 * 2 = 18)", "18"}, {"#### 18\nSo the answer is 9 eggs' worth.", "18"},
	{`So \boxed{18}, as 36 / 2 shows.`, "18"}, {"\\boxed{18}\nI put it in \\boxed{}, as rule 2 says.", "18"},
	{"<answer>18</answer> 2", "18"}, {"<answer>She makes 18</answer> 2", "18"},
	{"The answer is 18 dollars for 9 eggs.", "18"}, {"The answer is:\n\\[\n18\n\\]\nfor 9 eggs", "18"},
	{"The final answer is $18$. I hope it is correct.", "18"}, {"The answer is 18, since 9 * 2 = 18 and not 20.", "18"},
	{"If the answer is 20, we are 2 over. So 18.", "18"}, {"The answer is 20?\nNo, 18.", "18"},
	{"The answer is not 20 but 18.", "18"}, {"9 * 2\n**Answer:** Janet makes $18.\nCheck: 9", "18"},
	{"So:\nAnswer: After 3 weeks she has 18.", "18"}, {"So:\nAnswer: 9 eggs * $2 = $18", "18"},
	{"Answer: 16 - 7 = 9 eggs remain.\nShe makes 18.", "18"}, {"Answer: She has 16 eggs.\nShe makes 18.", "18"},
	{"Answer: 18\nCheck: 9", "18"}, {`{"answer": 18, "steps": 3}`, "18"},
	{"He pays **$64** for 16 glasses.", "64"}, {"**3.** She makes 18", "18"}, {"So **9** * 2 = 18", "18"},

	// What is not one number.
	{"#### 18 or 20", ""}, {`\boxed{18, 20}`, ""}, {`\boxed{18 \text{ or } 20}`, ""}, {"#### 18-20", ""},
	{`\boxed{2\sqrt{3}}`, ""}, {`\boxed{\sqrt{18}}`, ""}, {`\boxed{18\pi}`, ""}, {"#### 10+John's age", ""},
	{`18, so \boxed{\text{none}}`, ""}, {"#### 3:30", ""}, {`\boxed{\frac{x}{18}}`, ""},
}

func TestFinalNumber(t *testing.T) {
	for _, c := range replies {
		got := FinalNumber(c.text)
		want, ok := new(big.Rat).SetString(c.want)
		if ok != (got.Text != "") || ok && got.value(0).Cmp(want) != 0 {
			t.Errorf("%q: read %s, want %q", c.text, got, c.want)
		}
	}
}

func TestEqual(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"50%", "50"}: true, {"50%", "0.5"}: true, {"50%", "5000%"}: false, {"50%", "5"}: false,
		{"$1.45 million", "1,450,000"}: true, {"2 million", "2"}: true, {"2 million", "2 billion"}: false,
		{"1/3", "0.333"}: false, {"2/6", `\frac13`}: true, {"-5", "5"}: false, {"none", "none"}: false,
	} {
		a, b := FinalNumber(pair[0]).Number, FinalNumber(pair[1]).Number
		if a.Equal(b) != want || b.Equal(a) != want {
			t.Errorf("%q: want %t", pair, want)
		}
	}
}

func FuzzFinalNumber(f *testing.F) {
	for _, c := range replies {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n := FinalNumber(text); n.Text != "" && !n.Equal(n.Number) {
			t.Errorf("%q gives %s, which does not equal itself", text, n)
		}
		if n := FinalNumber(text + "\n\n#### 18"); n.Text != "18" {
			t.Errorf("%q outweighs the last mark: %s", text, n)
		}
	})
}
