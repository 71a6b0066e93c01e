// Command generate writes what follows from the provider's schema: the SDKs
// and the reference. It is in the Pulumi CLI's module so that it reuses what
// the CLI's build has compiled. Run it with `make generate`.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

func main() {
	var (
		schemaPath = flag.String("schema", "", "the schema to read")
		version    = flag.String("version", "", "the version of the plugin that the SDKs ask for")
		out        = flag.String("out", "", "the folder in which to write sdk/ and docs/")
	)
	flag.Parse()
	if *schemaPath == "" || *version == "" || *out == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := generate(*schemaPath, *version, *out); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

// files maps a relative path to its content.
type files = map[string][]byte

func generate(schemaPath, version, out string) error {
	text, err := os.ReadFile(schemaPath)
	if err != nil {
		return err
	}
	var spec schema.PackageSpec
	if err := json.Unmarshal(text, &spec); err != nil {
		return fmt.Errorf("read %s: %w", schemaPath, err)
	}
	spec.Version = version

	for _, sdk := range sdks {
		generated, err := sdk.generate(spec)
		if err != nil {
			return fmt.Errorf("generate %s: %w", sdk.dir, err)
		}
		// What the schema no longer has must go.
		if err := os.RemoveAll(filepath.Join(out, sdk.dir, sdk.owns)); err != nil {
			return err
		}
		if err := write(filepath.Join(out, sdk.dir), generated); err != nil {
			return err
		}
	}

	pkg, err := bind(spec)
	if err != nil {
		return err
	}
	return write(out, files{"docs/reference.md": reference(pkg)})
}

func bind(spec schema.PackageSpec) (*schema.Package, error) {
	pkg, diagnostics, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
	if err == nil && diagnostics.HasErrors() {
		err = diagnostics
	}
	if err != nil {
		return nil, fmt.Errorf("bind the schema: %w", err)
	}
	return pkg, nil
}

func write(dir string, generated files) error {
	for name, content := range generated {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
