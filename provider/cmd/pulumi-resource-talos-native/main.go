// Command pulumi-resource-talos-native is the provider plugin, which Pulumi
// starts. Run with the one argument "schema", it prints its schema.
package main

import "github.com/talos-native/pulumi-talos-native/provider"

func main() { provider.Main() }
