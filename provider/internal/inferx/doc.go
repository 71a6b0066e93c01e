// Package inferx is the provider's one adapter to pulumi-go-provider's infer.
//
// infer derives the schema from annotated structs, routes calls and holds the
// provider's config. Values do not pass through its encoder, which strips the
// secret and unknown marks and then puts them back wrongly: from four levels
// down a mark lands on a sibling, so that a secret patch is stored in the
// clear, and a secret unknown comes back known and empty. A resource therefore
// reads its inputs through [Input], which keeps every mark where it was.
//
// To add a resource, declare an annotated struct for its inputs and one for its
// state, implement [Lifecycle], and list the result of [Resource] in the
// provider. [Function] and [Component] work alike.
package inferx
