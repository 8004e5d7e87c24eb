package config

import (
	"cmp"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// maxRequests is the schema's limit on those of a launch.
const maxRequests = 256

// expandMatrix returns a launch file whose requests end with one for each combination of its matrix, and the keys
// that have several values. The last key changes fastest.
func expandMatrix(file Layer, s Schema) (_ *document.Node, varies []string, err error) {
	matrix, requests := file.Under("matrix"), file.Node.Get("requests")
	refuse := func(n *document.Node, format string, args ...any) error {
		return abi.Errorf(abi.BadSettings, "%s: "+format, append([]any{file.Where(n)}, args...)...)
	}
	switch {
	case file.Node.Kind != document.Map, !requests.IsNull() && requests.Kind != document.List:
		return file.Node, nil, nil // the schema refuses it
	case matrix.Node.IsNull() && requests == nil:
		return nil, nil, cmp.Or(file.CheckKeys(s.Properties()...), refuse(file.Node, "it needs requests or a matrix"))
	case matrix.Node.IsNull():
		return file.Node, nil, nil
	case matrix.Node.Kind != document.Map || len(matrix.Node.Keys) == 0:
		return nil, nil, refuse(matrix.Node, "matrix must be a map from keys of a request to lists")
	}
	if err := matrix.CheckKeys(s.Property("matrix").Properties()...); err != nil {
		return nil, nil, err
	}
	listed := cmp.Or(requests, &document.Node{}).Items
	combinations := []*document.Node{{Kind: document.Map, Line: matrix.Node.Line}}
	for i, key := range matrix.Node.Keys {
		list := matrix.Node.Items[i]
		switch {
		case !slices.Contains(s.Property("matrix").Properties(), key): // a place for anchors
			continue
		case list.Kind != document.List || len(list.Items) == 0:
			return nil, nil, refuse(list, "in a matrix, %s must be a list of one value or more", key)
		case len(listed)+len(combinations)*len(list.Items) > maxRequests:
			return nil, nil, refuse(list, "the matrix makes too many requests: a launch can have %d", maxRequests)
		case len(list.Items) > 1:
			varies = append(varies, key)
		}
		var longer []*document.Node
		for _, combination := range combinations {
			for _, value := range list.Items {
				longer = append(longer, with(combination, key, value))
			}
		}
		combinations = longer
	}
	all := &document.Node{Kind: document.List, Line: matrix.Node.Line, Items: slices.Concat(listed, combinations)}
	return with(file.Node.Without("matrix"), "requests", all), varies, nil
}
