// Package resources is the Pulumi layer: it declares each resource's schema,
// parses its inputs and hands the work to the packages under internal.
//
// The structs whose names end in Args declare inputs for the schema and for the
// check of their shape. The values are read through inferx.Input, by the read
// functions, which record every fault and carry on.
package resources
