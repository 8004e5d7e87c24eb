// Package providers tests the Environments that stand on a cluster, Apptainer, Podman or E2B.
package providers
