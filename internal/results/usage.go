package results

// Usage is what a model was asked for. Input includes the cached tokens.
type Usage struct {
	Calls        int   `json:"calls"`
	InputTokens  int64 `json:"input_tokens"`
	CachedTokens int64 `json:"cached_tokens,omitempty"`
	OutputTokens int64 `json:"output_tokens"`
	// CostUSD is null if no price is known.
	CostUSD *float64 `json:"cost_usd"`
}
