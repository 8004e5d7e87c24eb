package abi

import (
	"encoding/json"
	"slices"
)

// ManifestSection names the custom section of a module that holds its
// [Manifest], so that a plugin can be listed and documented without running it.
const ManifestSection = "paddock.manifest"

// Kind says which contract a plugin implements.
type Kind string

// The kinds of plugin.
const (
	Environment Kind = "environment"
	Benchmark   Kind = "benchmark"
	Harness     Kind = "harness"
	Analyzer    Kind = "analyzer"
)

// Manifest describes a plugin.
type Manifest struct {
	ABI         int    `json:"abi"`
	ID          string `json:"id"`
	Kind        Kind   `json:"kind"`
	Version     string `json:"version"`
	Description string `json:"description"`
	// ResultsVersion changes when the plugin's results would. Trials made under
	// different values are never mixed in one run.
	ResultsVersion int `json:"results_version"`
	// MaxCalls is how many calls one instance can hold at once. The default, 1,
	// is the only value that allows "host_call".
	MaxCalls int `json:"max_calls,omitempty"`
	// MaxCreates is how many sandboxes the provider should be asked for at
	// once, unless the operator says otherwise. Zero is no limit.
	MaxCreates int `json:"max_creates,omitempty"`
	// Params is the JSON Schema (2020-12) of the parameters, an object. Besides
	// "default" and "description", the host reads these keywords:
	//
	//	"format": "path"           a host path; made absolute, relative to the file that names it
	//	"x-env": ["A", "B"]        defaults to the first of these variables that is set
	//	"x-secret": true           reaches the plugin as a Secret and is never stored or shown
	//	"x-affects-results": false left out of a trial's identity; with "content", a path's content
	//	                           stands there for it
	//	"x-trusted": true          reaches the host's resources, as if an Ask named it
	Params       json.RawMessage `json:"params,omitempty"`
	Capabilities []Ask           `json:"capabilities,omitempty"`
	Features     []Feature       `json:"features,omitempty"`
	// FeatureParams names, for some of those, a parameter without which the plugin lacks it.
	FeatureParams map[Feature]string `json:"feature_params,omitempty"`
}

// Has reports whether the plugin declares the feature.
func (m *Manifest) Has(f Feature) bool { return slices.Contains(m.Features, f) }

// Asks reports whether the plugin asks for the capability.
func (m *Manifest) Asks(c Capability) bool {
	return slices.ContainsFunc(m.Capabilities, func(a Ask) bool { return a.Name == c })
}

// Capability is something that the host does for a plugin, if granted.
type Capability string

// The capabilities, each with what an [Ask] for it names.
const (
	CapHTTP     Capability = "http"     // origins: "https://host:port", "https://*.domain", "http://host:*"
	CapFile     Capability = "file"     // host paths
	CapExec     Capability = "exec"     // host programs; "*" is any
	CapVariable Capability = "variable" // host variables, which the plugin gets as Secrets
	CapReveal   Capability = "reveal"   // nothing: it may take secrets out of headers
	CapSandbox  Capability = "sandbox"  // nothing: the trial's sandboxes
	CapModel    Capability = "model"    // roles: "agent", "judge"
	CapSolution Capability = "solution" // nothing: the reference solution; marks the run
)

// Ask is a plugin's request for a capability. The operator grants it.
type Ask struct {
	Name Capability `json:"name"`
	Why  string     `json:"why"`
	// Values are fixed things to grant.
	Values []string `json:"values,omitempty"`
	// Param names a parameter whose value, or each item of it, is granted too.
	// It is a path in which * stands for every item: "shared_storage/*/host_path".
	Param string `json:"param,omitempty"`
	// Scheme, for http, is "https", or names a parameter that gives the scheme of an address
	// that has none. Without one, such an address is taken as HTTP.
	Scheme string `json:"scheme,omitempty"`
	// When names a parameter, and withholds the grant while that is unset or false.
	// A leading "!" turns it round.
	When string `json:"when,omitempty"`

	// Secrets, for http, are the secret parameters that may be sent to these origins.
	Secrets []string `json:"secrets,omitempty"`
	// Subdomains and AnyPort, for http, widen each origin.
	Subdomains bool `json:"subdomains,omitempty"`
	AnyPort    bool `json:"any_port,omitempty"`
	// Write, for file, allows changes. Siblings grants the directory of a path that is a file.
	Write    bool `json:"write,omitempty"`
	Siblings bool `json:"siblings,omitempty"`
	// Variables, for exec, are the host's variables that the programs inherit.
	Variables []string `json:"variables,omitempty"`
}

// Feature is something optional that a plugin declares. The host never sends a
// plugin a call or a restriction that belongs to a feature it lacks.
type Feature string

// Features of an Environment.
const (
	FeatureIsolated      Feature = "isolated"       // commands cannot touch the host
	FeaturePrivateRoot   Feature = "private_root"   // absolute paths belong to one sandbox
	FeatureImages        Feature = "images"         // SandboxSpec.Image and Platform
	FeatureDefaultImages Feature = "default_images" // a Benchmark's default image will do
	FeatureBuilds        Feature = "builds"         // CallBuild
	FeatureUsers         Feature = "users"          // Command.User
	FeatureResources     Feature = "resources"      // SandboxSpec.Resources
	FeatureNoNetwork     Feature = "no_network"     // NetworkNone
	FeatureAllowlist     Feature = "allowlist"      // NetworkAllowlist
	FeatureSetNetwork    Feature = "set_network"    // CallSetNetwork
	FeatureWitnessed     Feature = "witnessed"      // the host confirms no_network, by a SandboxSpec.Witness
	FeatureHostNetwork   Feature = "host_network"   // its public network is the host's own; SandboxSpec.Proxied
	FeatureRenew         Feature = "renew"          // CallRenew; sandboxes expire
	FeaturePause         Feature = "pause"          // CallPause and CallResume
	FeatureSnapshots     Feature = "snapshots"      // CallSnapshot, CallDeleteSnapshot and SandboxSpec.Snapshot
	FeatureVolumes       Feature = "volumes"        // SandboxSpec.Volumes and CallDeleteVolume
	FeatureSharedStorage Feature = "shared_storage" // CallCopyShared
	FeatureServices      Feature = "services"       // SandboxSpec.Services, Sandbox.Services and Build.Recipe
	FeatureStream        Feature = "stream"         // CallStream
)

// Features of a Harness.
const (
	FeaturePlan    Feature = "plan"    // CallPlan
	FeatureSetup   Feature = "setup"   // CallSetup
	FeatureProgram Feature = "program" // CallProgram
)
