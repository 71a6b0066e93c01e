package hetzner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// base is what every resource has.
type base struct {
	id        int64
	name      string
	labels    map[string]string
	created   time.Time
	protected bool
}

func (b *base) meta() *base { return b }

type record interface {
	comparable
	meta() *base
	// view is the resource as the API shows it.
	view(*Cloud) any
}

// table holds the resources of one kind, oldest first.
type table[T record] struct {
	kind string // singular, as in JSON: "load_balancer"
	rows []T
}

func (t *table[T]) get(id int64) (T, error) {
	row, ok := first(t.rows, func(row T) bool { return row.meta().id == id })
	if !ok {
		return row, failure(NotFound, "%s with ID '%d' not found", t.kind, id)
	}
	return row, nil
}

func (t *table[T]) named(name string) (T, bool) {
	return first(t.rows, func(row T) bool { return row.meta().name == name })
}

func (t *table[T]) add(row T)    { t.rows = append(t.rows, row) }
func (t *table[T]) remove(row T) { t.rows = without(t.rows, row) }

func (t *table[T]) names() []string {
	return each(t.rows, func(row T) string { return row.meta().name })
}

func (t *table[T]) checkName(name string) error {
	if name == "" || len(name) > 128 {
		return invalid("name", "must be 1 to 128 characters long")
	}
	if _, taken := t.named(name); taken {
		return notUnique("name", strings.ReplaceAll(t.kind, "_", " ")+" name is already used")
	}
	return nil
}

// draft checks a new resource's name, labels and quota.
func (t *table[T]) draft(c *Cloud, name string, given *map[string]string, quota Quota) (base, error) {
	checked, err := checkLabels(given)
	return c.newBase(name, checked), cmp.Or(err, t.checkName(name), c.withinQuota(quota, len(t.rows)))
}

func (c *Cloud) newBase(name string, labels map[string]string) base {
	c.lastID++
	return base{id: c.lastID, name: name, labels: labels, created: time.Now().UTC().Truncate(time.Second)}
}

// route names the table, and serves reading it. keep applies further filters.
func (t *table[T]) route(c *Cloud, kind string, keep func(*call, T) bool) {
	t.kind = kind

	c.handle("GET /"+kind+"s", func(r *call) (reply, error) {
		selector, err := parseSelector("label_selector", r.Query.Get("label_selector"))
		if err != nil {
			return nil, err
		}
		rows := filter(t.rows, func(row T) bool {
			return r.asksFor("name", row.meta().name) && row.meta().matches(selector) && (keep == nil || keep(r, row))
		})
		if order := r.Query.Get("sort"); strings.HasPrefix(order, "name") {
			slices.SortFunc(rows, func(a, b T) int { return strings.Compare(a.meta().name, b.meta().name) })
		}
		if strings.HasSuffix(r.Query.Get("sort"), ":desc") {
			slices.Reverse(rows)
		}
		return page(r, kind+"s", rows, func(row T) any { return row.view(c) })
	})
	c.handle("GET /"+kind+"s/{id}", onRow(t, func(row T, _ struct{}) (reply, error) { return reply{kind: row.view(c)}, nil }))
}

// edit is the body of any kind's PUT.
type edit struct {
	Name        *string            `json:"name"`
	Labels      *map[string]string `json:"labels"`
	Description *string            `json:"description"`
	AutoDelete  *bool              `json:"auto_delete"`
	Type        *string            `json:"type"`
}

// routeUpdate serves changing name and labels. more checks and changes the rest.
func (t *table[T]) routeUpdate(c *Cloud, more func(T, edit) error) {
	c.handle("PUT /"+t.kind+"s/{id}", onRow(t, func(row T, change edit) (reply, error) {
		meta := row.meta()
		checked, err := checkLabels(change.Labels)
		if err == nil && change.Name != nil && *change.Name != meta.name {
			err = t.checkName(*change.Name)
		}
		if err == nil && more != nil {
			err = more(row, change)
		}
		if err != nil {
			return nil, err
		}

		meta.name = or(change.Name, meta.name)
		if change.Labels != nil {
			meta.labels = checked
		}
		return reply{t.kind: row.view(c)}, nil
	}))
}

// routeDelete serves deleting what is not protected.
func (t *table[T]) routeDelete(c *Cloud, remove func(T) (reply, error)) {
	c.handle("DELETE /"+t.kind+"s/{id}", onRow(t, func(row T, _ struct{}) (reply, error) {
		if err := t.unprotected(row); err != nil {
			return nil, err
		}
		return remove(row)
	}))
}

func (t *table[T]) unprotected(row T) error {
	if row.meta().protected {
		return failure(Protected, "%s is delete protected", t.kind)
	}
	return nil
}

func (t *table[T]) routeProtection(c *Cloud) {
	routeAction(c, t, "change_protection", func(row T, body struct{ Delete *bool }) (*action, error) {
		return c.act("change_protection", row, func() { row.meta().protected = or(body.Delete, row.meta().protected) }), nil
	})
}

// onRow makes a handler of a function that takes the path's resource and the body.
func onRow[T record, B any](t *table[T], serve func(T, B) (reply, error)) handler {
	return func(r *call) (reply, error) {
		row, err := t.get(r.ID)
		if err != nil {
			return nil, err
		}
		return withBody(func(body B) (reply, error) { return serve(row, body) })(r)
	}
}

// Hetzner's labels and selectors are those of Kubernetes.

func checkLabels(given *map[string]string) (map[string]string, error) {
	checked := map[string]string{}
	for key, value := range or(given, nil) {
		if len(validation.IsQualifiedName(key)) > 0 || strings.HasPrefix(key, "hetzner.cloud/") {
			return nil, invalid("labels", "key '%s' is not correctly formatted", key)
		}
		if len(validation.IsValidLabelValue(value)) > 0 {
			return nil, invalid("labels", "value '%s' (key: %s) is not correctly formatted", value, key)
		}
		checked[key] = value
	}
	return checked, nil
}

func parseSelector(field, text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, invalid(field, "%v", err)
	}
	return selector, nil
}

func (b *base) matches(selector labels.Selector) bool { return selector.Matches(labels.Set(b.labels)) }
