package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

const (
	mainReward    = "reward"
	maxRewardFile = 64 << 10

	flagStopped = "stopped_early"
	flagMean    = "score_is_mean"
)

// readRewards reads reward.json or, only if there is none, reward.txt.
func readRewards(ctx context.Context, box guest.Sandbox, dir string) (map[string]float64, error) {
	for _, name := range []string{"/reward.json", "/reward.txt"} {
		content, err := box.Download(ctx, dir+name, maxRewardFile)
		if errors.Is(err, abi.NotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		text, err := guest.Read(ctx, content)
		if err != nil {
			return nil, err
		}
		return parseRewards(ctx, verifierLogs+name, strings.TrimSpace(text))
	}
	return nil, errors.New("the verifier left no reward.txt or reward.json in " + verifierLogs)
}

func parseRewards(ctx context.Context, name, text string) (map[string]float64, error) {
	if text == "" {
		return nil, fmt.Errorf("%s is empty", name)
	}
	if strings.HasSuffix(name, ".txt") {
		n, ok := toNumber(text)
		if !ok {
			return nil, fmt.Errorf("%s: expected a finite number, found %.60q", name, text)
		}
		return map[string]float64{mainReward: n}, nil
	}
	var values map[string]any
	if err := guest.ReadJSON(ctx, abi.Text(text), &values); err != nil || len(values) == 0 {
		return nil, fmt.Errorf("%s: expected a JSON object of finite numbers, found %.60q", name, text)
	}
	rewards := map[string]float64{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch value := values[key].(type) {
		case float64:
			rewards[key] = value
		case bool:
			rewards[key] = map[bool]float64{true: 1}[value]
		default:
			return nil, fmt.Errorf("%s: %.60q is not a number", name, key)
		}
	}
	return rewards, nil
}

// scoreOf returns the reward that the user chose, else the main one, else the mean.
func scoreOf(rewards map[string]float64, chosen string) (score float64, isMean bool, err error) {
	if score, ok := rewards[cmp.Or(chosen, mainReward)]; ok {
		return score, false, nil
	}
	names := slices.Sorted(maps.Keys(rewards))
	if chosen != "" {
		return 0, false, fmt.Errorf("the verifier gave no reward named %q, which score_reward asks for; it gave %s",
			chosen, dataset.Names(names))
	}
	for _, name := range names {
		score += rewards[name]
	}
	return score / float64(max(len(names), 1)), len(names) > 1, nil
}

// noRewards returns a zero for each reward that the trial is scored on.
func noRewards(earlier []map[string]float64, chosen string) map[string]float64 {
	zeros := map[string]float64{}
	for _, rewards := range earlier {
		for name := range rewards {
			zeros[name] = 0
		}
	}
	if chosen != "" || len(zeros) == 0 {
		zeros[cmp.Or(chosen, mainReward)] = 0
	}
	return zeros
}

// verdict grades the trial so far, from this step's rewards and those before. A
// step that falls short of its min_reward, or is to stop anyway, ends the trial.
func (p *plan) verdict(
	own map[string]float64, earlier []map[string]float64, chosen string, stop bool,
) (abi.Verdict, error) {
	v := abi.Verdict{Rewards: own, StepRewards: own}
	if !p.FinalOnly {
		v.Rewards = map[string]float64{}
		for _, rewards := range append(earlier, own) {
			for name, reward := range rewards {
				v.Rewards[name] += reward
			}
		}
		for name := range v.Rewards {
			v.Rewards[name] /= float64(len(earlier) + 1)
		}
	}
	for name, least := range p.MinReward {
		reward, ok := own[name]
		stop = stop || !ok || reward < least
	}
	if stop && !p.Last {
		v.Stop, v.Flags = true, []string{flagStopped}
	}
	score, isMean, err := scoreOf(v.Rewards, chosen)
	if !p.Last && !v.Stop { // a later verdict stands, and may have the reward that this lacks
		isMean, err = false, nil
	}
	v.Score = score
	if isMean {
		v.Flags = append(v.Flags, flagMean)
	}
	return v, err
}
