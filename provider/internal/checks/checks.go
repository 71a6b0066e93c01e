// Package checks compiles the user's CEL expressions, and judges Kubernetes objects
// by them. It is pure, and no message of it quotes an object's values.
package checks

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// costLimit is what Kubernetes allows one validation rule on one object.
const costLimit = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)), cel.Variable("since", cel.TimestampType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(),
	)
})

const giveABoolean = "compare it with something, as in object.status.phase == 'Ready'"

// Compile fails if an expression is not CEL, or can never give a boolean. Its error
// may quote the expression.
func Compile(expr string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expr)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("it does not compile, at line %d, column %d: %s; write CEL over `object`, such as object.status.phase == 'Ready'",
			first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	// The type of an object's field is known only once there is an object.
	if gives := ast.OutputType(); !gives.IsExactType(cel.BoolType) && !gives.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("it gives a value of type %s, not a boolean; %s", gives, giveABoolean)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, fmt.Errorf("it does not compile: %w; correct that value", err)
	}
	return program, nil
}

// Judge holds the objects that a check has selected to its expression. since is the
// moment from which a status is news.
func Judge(check cluster.Check, objects []unstructured.Unstructured, since time.Time) cluster.CheckResult {
	program, err := Compile(check.Expr)
	if err != nil {
		return Faulty(check, "expr", err.Error())
	}
	if len(objects) == 0 {
		return Unmet(check, "there is no "+selection(check))
	}
	var first string
	failing := 0
	for _, object := range objects {
		name := check.Kind + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
		value, _, err := program.Eval(map[string]any{"object": object.Object, "since": since})
		var why string
		switch {
		case errors.As(err, new(interpreter.EvalCancelledError)):
			return Faulty(check, "expr", fmt.Sprintf("on %s it exceeds the cost limit of %d; use fewer nested loops", name, costLimit))
		case err != nil:
			// A status that has yet to be written is no mistake of the program.
			why = " (" + explain(check, err) + ")"
		case value.Type() != cel.BoolType:
			return Faulty(check, "expr", fmt.Sprintf("on %s it gives a value of type %s, not a boolean; %s", name, value.Type().TypeName(), giveABoolean))
		case value.Value() == true:
			continue
		}
		if failing++; failing == 1 {
			first = fmt.Sprintf("%s does not meet `%s`%s", name, strings.Join(strings.Fields(check.Expr), " "), why)
		}
	}
	switch failing {
	case 0:
		return cluster.CheckResult{}
	case 1:
		return Unmet(check, first)
	}
	return Unmet(check, fmt.Sprintf("%s, and %d of %d fail in all", first, failing, len(objects)))
}

var missingKey = regexp.MustCompile(`^no such key: (.+)$`)

// explain drops CEL's own words, which may quote what the expression read. It names
// a missing key only if that is written in the expression.
func explain(check cluster.Check, err error) string {
	if match := missingKey.FindStringSubmatch(err.Error()); match != nil && strings.Contains(check.Expr, match[1]) {
		return "it has no field " + match[1]
	}
	return "a value that it reads is missing, or is not of the type or form that it expects"
}

func selection(check cluster.Check) string {
	text := check.Kind
	for _, part := range [][2]string{{" named ", check.Name}, {" with the labels ", check.LabelSelector}, {" in the namespace ", check.Namespace}} {
		if part[1] != "" {
			text += part[0] + part[1]
		}
	}
	return text
}

// Unmet is the result of a check that may hold later.
func Unmet(check cluster.Check, reason string) cluster.CheckResult {
	if check.Secret {
		reason = "it does not hold; it is secret, so no more is shown"
	}
	return cluster.CheckResult{Problem: check.Path + ": " + reason}
}

// Faulty is the result of a check one of whose fields is wrong for this cluster.
func Faulty(check cluster.Check, field, reason string) cluster.CheckResult {
	if check.Secret {
		reason = "it does not fit the cluster; the check is secret, so no more is shown"
	}
	return cluster.CheckResult{Problem: check.Path + "." + field + ": " + reason, Faulty: true}
}

// Undefined is the result of a check whose kind the cluster lacks, as one field shows.
func Undefined(check cluster.Check, field, reason string) cluster.CheckResult {
	result := Faulty(check, field, reason+"; install what defines it, or correct it from `kubectl api-resources`")
	result.Undefined = true
	return result
}
