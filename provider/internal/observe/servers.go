package observe

import "github.com/talos-native/pulumi-talos-native/provider/internal/kube"

// APIServers gives a client of each API server that was ready when last asked, for
// what each knows only of itself. One may be there twice, through the endpoint.
func (o *Observer) APIServers() (clients []*kube.Client) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, last := range o.api.served {
		if last.err == nil {
			clients = append(clients, last.client)
		}
	}
	return clients
}
