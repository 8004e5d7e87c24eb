package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// storage is the name for it that every server knows.
const storage = "ephemeral-storage"

// spellings are other names that resources go by. Those that end in _mb count MiB.
var spellings = map[string]string{
	"cpus": "cpu", "gpus": "gpu", "memory_mb": "memory",
	"disk": storage, "disk_mb": storage, "storage": storage, "storage_mb": storage,
}

func resourceOf(key string) string { return cmp.Or(spellings[key], key) }

// quantity returns a limit in a form that every runtime reads, or nothing for no
// GPU. The Docker runtime may take a name or an amount that it cannot read, even
// 1.5Gi, for no limit at all.
func quantity(key, value string) (string, error) {
	unit := strings.TrimLeft(value, "0123456789.")
	digits := strings.TrimSuffix(value, unit)
	amount, err := strconv.ParseFloat(digits, 64)
	valid, whole := err == nil && amount > 0 && amount < 1e15, !strings.Contains(digits, ".")
	if strings.HasSuffix(key, "_mb") && spellings[key] != "" {
		if !valid || unit != "" {
			return "", fmt.Errorf(`%q is not a number of MiB, such as 2048`, value)
		}
		unit, value = "Mi", value+"Mi"
	}
	switch resourceOf(key) {
	case "cpu":
		if !valid || unit != "" && unit != "m" {
			return "", fmt.Errorf(`%q is not a number of CPUs, such as "2", "0.5" or "500m"`, value)
		}
	case "gpu":
		if value == "0" {
			return "", nil
		}
		if value != "all" && (!valid || !whole || unit != "") {
			return "", fmt.Errorf(`%q is not a number of GPUs, or "all"`, value)
		}
	case "memory", storage:
		mebibytes := math.Ceil(amount * unitBytes(unit) / (1 << 20))
		if !valid || mebibytes < 1 || mebibytes > 1<<40 {
			return "", fmt.Errorf(`%q is not an amount of %s, such as "512Mi" or "1.5Gi"`, value, key)
		}
		if !whole || unit != "Mi" && unit != "Gi" {
			return strconv.FormatInt(int64(mebibytes), 10) + "Mi", nil
		}
	default:
		if !strings.Contains(key, "/") && !strings.HasPrefix(key, "hugepages-") {
			return "", errors.New("is no resource that OpenSandbox limits; expected cpu, memory, memory_mb, disk, " +
				"storage_mb, gpu, or a Kubernetes name such as nvidia.com/gpu")
		}
	}
	return value, nil
}

// unitBytes returns 0 for what is not a unit.
func unitBytes(unit string) float64 {
	unit = strings.TrimSuffix(strings.ToLower(unit), "b")
	if unit == "" {
		return 1
	}
	step := 1000.0
	if prefix, binary := strings.CutSuffix(unit, "i"); binary {
		unit, step = prefix, 1024
	}
	if power := strings.Index("kmgt", unit); len(unit) == 1 && power >= 0 {
		return math.Pow(step, float64(power+1))
	}
	return 0
}

// quantities applies quantity to values that have passed validation.
func quantities(resources map[string]string) map[string]string {
	sent := map[string]string{}
	for key, value := range resources {
		if amount, _ := quantity(key, value); amount != "" {
			sent[resourceOf(key)] = amount
		}
	}
	return sent
}

// limits returns the operator's limits with a task's own laid over them.
func (s *server) limits(task abi.Resources) map[string]string {
	limits := quantities(s.Resources)
	if len(limits) == 0 {
		limits = map[string]string{"cpu": "1", "memory": "2Gi"}
	}
	if task.CPUs > 0 {
		limits["cpu"] = strconv.FormatFloat(task.CPUs, 'f', -1, 64)
	}
	if task.MemoryMB > 0 {
		limits["memory"] = strconv.FormatInt(task.MemoryMB, 10) + "Mi"
	}
	if task.StorageMB > 0 {
		limits[storage] = strconv.FormatInt(task.StorageMB, 10) + "Mi"
	}
	if task.GPUs > 0 {
		limits["gpu"] = strconv.Itoa(task.GPUs)
	}
	return limits
}
