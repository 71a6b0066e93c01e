package hetzner

import "strings"

// serverOf names the server of a Node, which a config may have given another name.
func (c *Cloud) serverOf(node string) string {
	if c.Machine(node) != nil {
		return node
	}
	host, _, _ := strings.Cut(node, ".")
	for _, server := range c.Holdings()["servers"] {
		if m := c.Machine(server); m != nil && strings.EqualFold(m.Status().Hostname, host) {
			return server
		}
	}
	return node
}
