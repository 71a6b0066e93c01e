// Command pulumi-talos-native is the provider plugin as `pulumi package add` builds
// it from a git URL. Pulumi compiles only the folder that holds PulumiPlugin.yaml.
package main

import "github.com/talos-native/pulumi-talos-native/provider"

func main() { provider.Main() }
