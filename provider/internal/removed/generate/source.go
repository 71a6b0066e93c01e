package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// facts are lines of the table, without their version.
type facts struct {
	// offered holds the gates, flags, plugins and APIs that a release has, and
	// locked the values that its gates may not be given.
	offered, locked map[string]bool
}

var gateSources = []string{
	"kubernetes/pkg/features", "apiserver/pkg/features", "client-go/features",
	"component-base/logs", "component-base/metrics", "component-base/zpages",
}

var flagSources = map[string][]string{
	"kube-apiserver": {
		"kubernetes/cmd/kube-apiserver", "kubernetes/pkg/kubeapiserver/options", "kubernetes/pkg/controlplane/apiserver/options",
		"apiserver/pkg/server/options",
	},
	"kube-controller-manager": {"kubernetes/cmd/kube-controller-manager"},
	"kube-scheduler":          {"kubernetes/cmd/kube-scheduler"},
	"kube-proxy":              {"kubernetes/cmd/kube-proxy"},
	"kubelet":                 {"kubernetes/cmd/kubelet", "kubernetes/pkg/kubelet/config"},
}

// source maps the name of a module to its directory.
type source map[string]string

func read(s source, minor int) facts {
	f := facts{offered: map[string]bool{}, locked: map[string]bool{}}
	s.gates(f, minor)
	for component, dirs := range flagSources {
		for _, flag := range s.flags(append(slices.Clone(dirs), "component-base")) {
			f.offered["flag "+component+" "+flag] = true
		}
	}
	plugins, err := os.ReadFile(s.path("kubernetes/pkg/kubeapiserver/options/plugins.go"))
	check(err)
	for _, match := range regexp.MustCompile(`(?m)^\t\w+\.PluginName, +// (\w+)`).FindAllSubmatch(plugins, -1) {
		f.offered["plugin "+string(match[1])] = true
	}
	s.apis(f)
	return f
}

func (s source) path(dir string) string {
	module, rest, _ := strings.Cut(dir, "/")
	return filepath.Join(s[module], rest)
}

// nodes lists the syntax of some directories, tests apart. Not every release has each.
func (s source) nodes(dirs []string) (nodes []ast.Node) {
	for _, dir := range dirs {
		check(filepath.WalkDir(s.path(dir), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case os.IsNotExist(err):
			case err != nil:
				return err
			case entry.IsDir() && strings.Contains(entry.Name(), "test"), entry.Name() == "example":
				return fs.SkipDir
			case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasSuffix(path, "_windows.go"):
				file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
				check(err)
				nodes = slices.AppendSeq(nodes, ast.Preorder(file))
			}
			return nil
		}))
	}
	return nodes
}

// constants gives the value of each constant that is a string.
func constants(nodes []ast.Node) map[string]string {
	values := map[string]string{}
	for _, node := range nodes {
		if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 {
			if text := literal(spec.Values[0]); text != "" {
				values[spec.Names[0].Name] = text
			}
		}
	}
	return values
}

func literal(expression ast.Expr) string {
	if basic, ok := expression.(*ast.BasicLit); ok && basic.Kind == token.STRING {
		text, _ := strconv.Unquote(basic.Value)
		return text
	}
	return ""
}

func lastName(expression ast.Expr) string {
	text := types.ExprString(expression)
	return text[strings.LastIndex(text, ".")+1:]
}

// gates reads the maps from a Feature to its spec, or to its specs by version.
func (s source) gates(f facts, minor int) {
	nodes := s.nodes(gateSources)
	names := constants(nodes)
	for _, node := range nodes {
		table, ok := node.(*ast.CompositeLit)
		if !ok {
			continue
		}
		kind, ok := table.Type.(*ast.MapType)
		if !ok || lastName(kind.Key) != "Feature" || !strings.Contains(lastName(kind.Value), "Spec") {
			continue
		}
		for _, element := range table.Elts {
			entry := element.(*ast.KeyValueExpr)
			gate := cmp.Or(names[lastName(entry.Key)], lastName(entry.Key))
			f.offered["gate "+gate] = true
			if spec := specAt(entry.Value, minor); spec["LockToDefault"] == "true" {
				f.locked[fmt.Sprintf("value %s=%t", gate, spec["Default"] != "true")] = true
			}
		}
	}
}

var specVersion = regexp.MustCompile(`"1\.(\d+)"`)

// specAt gives the fields of the last spec that applies to a minor version.
func specAt(specs ast.Expr, minor int) (last map[string]string) {
	for node := range ast.Preorder(specs) {
		spec, ok := node.(*ast.CompositeLit)
		if !ok {
			continue
		}
		fields, since := map[string]string{}, 0
		for _, element := range spec.Elts {
			if field, ok := element.(*ast.KeyValueExpr); ok {
				fields[lastName(field.Key)] = types.ExprString(field.Value)
			}
		}
		if match := specVersion.FindStringSubmatch(fields["Version"]); match != nil {
			since, _ = strconv.Atoi(match[1])
		}
		if since <= minor {
			last = fields
		}
	}
	return last
}

var (
	definesFlag = regexp.MustCompile(`^((Bool|String|Int|Uint|Float|Duration|IP)\w*|Var\w*|registerDeprecated)$`)
	flagName    = regexp.MustCompile(`^[a-z][a-z0-9_-]+$`)
)

// flags reads calls such as fs.BoolVar(&value, "name", false, "usage"), and those
// by which the kubelet takes over a flag of cAdvisor.
func (s source) flags(dirs []string) (flags []string) {
	nodes := s.nodes(dirs)
	names := constants(nodes)
	for _, node := range nodes {
		call, ok := node.(*ast.CallExpr)
		if !ok || len(call.Args) < 3 || !definesFlag.MatchString(lastName(call.Fun)) {
			continue
		}
		argument := call.Args[0]
		if function := lastName(call.Fun); strings.Contains(function, "Var") {
			argument = call.Args[1]
		} else if function == "registerDeprecated" {
			argument = call.Args[2]
		}
		if name := cmp.Or(literal(argument), names[lastName(argument)]); flagName.MatchString(name) {
			flags = append(flags, strings.ReplaceAll(name, "_", "-"))
		}
	}
	return flags
}

// apis reads what the release's own API server said that it serves, with every API turned on.
func (s source) apis(f facts) {
	paths, err := filepath.Glob(s.path("kubernetes/api/discovery/apis__*__*.json"))
	if err != nil || len(paths) == 0 {
		log.Fatalf("%s has no discovery documents", s["kubernetes"])
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(err)
		var served struct {
			GroupVersion string
			Resources    []struct{ Name, Kind string }
		}
		check(json.Unmarshal(data, &served))
		for _, resource := range served.Resources {
			if !strings.Contains(resource.Name, "/") {
				f.offered["api "+served.GroupVersion+" "+resource.Name+" "+resource.Kind] = true
			}
		}
	}
}
