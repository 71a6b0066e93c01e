package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/time/rate"

	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

const (
	actionPatience = 20 * time.Minute
	fastestPoll    = 100 * time.Millisecond
	actionsPerPoll = 25
)

// actionWatcher polls for all who wait, so that a hundred servers cost little
// more than one. After a quick start it keeps to half of the rate at which
// Hetzner refills the project's requests.
type actionWatcher struct {
	api   *hcloud.Client
	polls *rate.Limiter

	mu      sync.Mutex
	waiting map[int64]chan error
	polling bool
}

func newActionWatcher(api *hcloud.Client) *actionWatcher {
	return &actionWatcher{api: api, polls: rate.NewLimiter(rate.Every(2*time.Second), 100), waiting: map[int64]chan error{}}
}

// finish waits for the action of a call that returns just that.
func (c *Client) finish(ctx context.Context) func(*hcloud.Action, *hcloud.Response, error) error {
	return func(action *hcloud.Action, _ *hcloud.Response, err error) error {
		return c.finishAll(ctx)([]*hcloud.Action{action}, nil, err)
	}
}

func (c *Client) finishAll(ctx context.Context) func([]*hcloud.Action, *hcloud.Response, error) error {
	return func(actions []*hcloud.Action, _ *hcloud.Response, err error) error {
		if err != nil {
			return err
		}
		return c.actions.wait(ctx, actions...)
	}
}

// wait returns once the actions have ended, or with the first that failed.
func (w *actionWatcher) wait(ctx context.Context, actions ...*hcloud.Action) error {
	actions = slices.DeleteFunc(actions, func(action *hcloud.Action) bool { return action == nil })
	outcomes := w.watch(actions)
	defer w.forget(actions)
	deadline := time.After(actionPatience)
	for i, outcome := range outcomes {
		select {
		case err := <-outcome:
			if err != nil {
				return err
			}
		case <-deadline:
			return fmt.Errorf("the action %s (%d) has not finished after %s; look at it in the Hetzner Console", actions[i].Command, actions[i].ID, actionPatience)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (w *actionWatcher) watch(actions []*hcloud.Action) []chan error {
	w.mu.Lock()
	defer w.mu.Unlock()
	outcomes := make([]chan error, len(actions))
	for i, action := range actions {
		outcomes[i] = make(chan error, 1)
		if action.Status == hcloud.ActionStatusRunning {
			w.waiting[action.ID] = outcomes[i]
		} else {
			outcomes[i] <- action.Error()
		}
	}
	if !w.polling {
		w.polling = true
		go w.poll()
	}
	return outcomes
}

func (w *actionWatcher) forget(actions []*hcloud.Action) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, action := range actions {
		delete(w.waiting, action.ID)
	}
}

func (w *actionWatcher) poll() {
	for {
		time.Sleep(fastestPoll)
		ids := w.pending()
		if len(ids) == 0 {
			return
		}
		for chunk := range slices.Chunk(ids, actionsPerPoll) {
			time.Sleep(w.polls.Reserve().Delay())
			var actions []*hcloud.Action
			err := safely.Call(func() (err error) {
				actions, err = w.api.Action.AllWithOpts(context.Background(), hcloud.ActionListOpts{ID: chunk})
				return err
			})
			w.settle(chunk, actions, err)
		}
	}
}

func (w *actionWatcher) pending() []int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.polling = len(w.waiting) > 0
	return slices.Sorted(maps.Keys(w.waiting))
}

func (w *actionWatcher) settle(asked []int64, actions []*hcloud.Action, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := func(id int64, err error) {
		if outcome, ok := w.waiting[id]; ok {
			outcome <- err
			delete(w.waiting, id)
		}
	}
	for _, action := range actions {
		if action.Status != hcloud.ActionStatusRunning {
			end(action.ID, action.Error())
		}
	}
	if failure != nil {
		for _, id := range asked {
			end(id, failure)
		}
	}
}
