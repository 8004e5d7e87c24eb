package bench

import (
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/sandbox"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// BenchmarkPods measures what one pod costs. It takes the cluster of .ci/cluster, with nothing else on it.
func BenchmarkPods(b *testing.B) {
	const pods = 40
	h := pt.NewHome(b)
	p := h.Provider(h.Use("kubernetes").Choice())
	kubectl := func(args ...string) string {
		cmd := exec.Command("kubectl", args...)
		cmd.Env = h.Environ()
		output, err := cmd.Output()
		pt.Must(b, err)
		return string(output)
	}
	first := pt.Box(b, p)
	name := strings.FieldsFunc(first.Handle, func(r rune) bool { return r == '/' || r == '@' })[1]
	report(b, median(301, func() { callTool(b, first, "execute", pt.Params{"command": "true"}) }),
		"kubectl-exec", median(21, func() { kubectl("exec", name, "--", "bash", "--norc", "-c", "true") }))

	// Of the requests about pods, these are the kinds that Paddock makes. The kubelet makes some such too.
	counter := regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="pods".*subresource="(exec)?".*\} (\d+)$`)
	holders := []string{"kubectl", "kube-apiserver", "kubelet"}
	gauges := func() map[string]float64 {
		var children syscall.Rusage
		pt.Must(b, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children))
		all := map[string]float64{"cpu-ms": float64(children.Utime.Nano()+children.Stime.Nano()) / 1e6}
		for _, holder := range holders {
			all[holder+"-MB"] = sharesMB(holder)
		}
		for _, match := range counter.FindAllStringSubmatch(kubectl("get", "--raw", "/metrics"), -1) {
			requests, _ := strconv.ParseFloat(match[2], 64) // it is digits
			all["requests"] += requests
		}
		return all
	}
	before := gauges()
	var boxes []*sandbox.Box
	reportTime(b, "start-ms", median(pods, func() { boxes = append(boxes, pt.Box(b, p)) }))
	during := gauges()
	for _, box := range boxes {
		pt.Must(b, box.Destroy(b.Context()))
	}
	time.Sleep(5 * time.Second) // for the kubelet's part
	after := gauges()
	for unit, was := range before {
		now := after[unit]
		if strings.HasSuffix(unit, "-MB") {
			now = during[unit]
		}
		b.ReportMetric((now-was)/pods, unit+"/pod")
	}
}
