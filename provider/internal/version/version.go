// Package version says which release of the provider this is.
package version

// Number is the release. The Makefile reads this line, and a release's tag must agree with it.
var Number = "0.1.0"

// Product names the provider to the servers that it calls. It does not start with
// "pulumi": Kubernetes makes a field manager's name of it, and that prefix is
// how `manifest` knows the objects of Pulumi's Kubernetes provider.
const Product = "talos-native"

// UserAgent is the header that carries both.
func UserAgent() string { return Product + "/" + Number }
