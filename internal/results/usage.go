package results

import "github.com/paddock-run/paddock/abi"

// Usage is what a model was asked for. Input includes the cached tokens.
type Usage struct {
	Calls        int   `json:"calls"`
	InputTokens  int64 `json:"input_tokens"`
	CachedTokens int64 `json:"cached_tokens,omitempty"`
	OutputTokens int64 `json:"output_tokens"`
	// CostUSD is null if no price is known.
	CostUSD *float64 `json:"cost_usd"`
}

// Add returns the sum, whose cost is known only if both are.
func (u Usage) Add(v Usage) Usage {
	if u == (Usage{}) {
		return v
	}
	sum := Usage{
		Calls: u.Calls + v.Calls, InputTokens: u.InputTokens + v.InputTokens,
		CachedTokens: u.CachedTokens + v.CachedTokens, OutputTokens: u.OutputTokens + v.OutputTokens,
	}
	if u.CostUSD != nil && v.CostUSD != nil {
		sum.CostUSD = new(*u.CostUSD + *v.CostUSD)
	}
	return sum
}

// UsageOf returns that of some calls.
func UsageOf(calls int, u abi.Usage, costUSD *float64) Usage {
	return Usage{calls, u.InputTokens, u.CachedTokens, u.OutputTokens, costUSD}
}
