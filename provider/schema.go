package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	p "github.com/pulumi/pulumi-go-provider"
)

// Schema gives the text of schema.json. It has no version, so that a release
// does not change it.
func Schema(ctx context.Context) ([]byte, error) {
	spec, err := p.GetSchema(ctx, Name, Version, New())
	if err != nil {
		return nil, fmt.Errorf("derive the schema: %w", err)
	}
	spec.Version = ""
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(spec); err != nil {
		return nil, fmt.Errorf("encode the schema: %w", err)
	}
	return text.Bytes(), nil
}
