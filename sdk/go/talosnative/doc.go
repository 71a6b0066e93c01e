// Turns machines into a Talos Linux Kubernetes cluster, and keeps it that way.
package talosnative
