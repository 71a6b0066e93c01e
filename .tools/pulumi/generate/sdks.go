package main

import (
	golang "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

// tool is named at the top of each generated file.
const tool = "make generate"

type sdk struct {
	dir string
	// owns is the folder within dir that holds only generated files.
	owns      string
	generator func(*schema.Package) (files, error)
}

var sdks = []sdk{
	{"sdk/go", "talosnative", func(pkg *schema.Package) (files, error) {
		return golang.GeneratePackage(tool, pkg, nil)
	}},
	{"sdk/nodejs", ".", func(pkg *schema.Package) (files, error) {
		return nodejs.GeneratePackage(tool, pkg, nil, nil, false, nil)
	}},
	{"sdk/python", ".", func(pkg *schema.Package) (files, error) {
		generated, err := python.GeneratePackage(tool, pkg, nil, nil)
		if err != nil {
			return nil, err
		}
		// pyproject.toml names a README beside it, which the generator leaves out.
		generated["README.md"] = []byte(pkg.Description + "\n")
		return generated, nil
	}},
}

// generate binds the schema afresh, since each generator changes the package.
func (s sdk) generate(spec schema.PackageSpec) (files, error) {
	pkg, err := bind(spec)
	if err != nil {
		return nil, err
	}
	return s.generator(pkg)
}
