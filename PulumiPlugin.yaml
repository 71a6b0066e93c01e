# With this, `pulumi package add` takes the repository's git URL, and builds main.go.
runtime: go
