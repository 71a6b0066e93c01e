package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

type event struct {
	time    time.Time
	actor   string
	payload proto.Message
}

func (b *boot) emit(actor string, payload proto.Message) {
	b.events = append(b.events, event{time: time.Now(), actor: actor, payload: payload})
}

// announceStatus emits the machine's status whenever it differs from the last.
func (b *boot) announceStatus() {
	unmet := b.unmetConditions()

	status := &machine.MachineStatusEvent{
		Stage:  machine.MachineStatusEvent_MachineStage(b.stage),
		Status: &machine.MachineStatusEvent_MachineStatus{Ready: len(unmet) == 0},
	}
	for _, condition := range unmet {
		status.Status.UnmetConditions = append(status.Status.UnmetConditions,
			&machine.MachineStatusEvent_MachineStatus_UnmetCondition{Name: condition.Name, Reason: condition.Reason})
	}
	if !proto.Equal(status, b.lastStatus) {
		b.lastStatus = status
		b.emit("", status)
	}
}

// Events streams this boot's events, after an empty one that tells the client
// that it is subscribed.
func (a machineAPI) Events(request *machine.EventsRequest, stream machine.MachineService_EventsServer) error {
	next := read(a.m.sim, func() int { return a.firstEvent(request) })
	if err := stream.Send(&machine.Event{ActorId: request.GetWithActorId()}); err != nil {
		return err
	}

	for open := true; open; {
		open = a.m.await(stream.Context(), func() bool { return len(a.events) > next })

		for _, e := range read(a.m.sim, func() []event { return a.events[next:] }) {
			next++
			if wanted := request.GetWithActorId(); wanted != "" && wanted != e.actor {
				continue
			}
			value, err := proto.Marshal(e.payload)
			if err != nil {
				return err
			}
			data := &anypb.Any{TypeUrl: "talos/runtime/" + string(proto.MessageName(e.payload)), Value: value}
			if err := stream.Send(&machine.Event{Id: eventID(next), ActorId: e.actor, Data: data}); err != nil {
				return err
			}
		}
	}
	return nil
}

// eventID has the form of an xid, and counts from one.
func eventID(number int) string { return fmt.Sprintf("%019d0", number) }

func (b *boot) firstEvent(request *machine.EventsRequest) int {
	switch tail := int(request.GetTailEvents()); {
	case tail < 0:
		return 0
	case tail > 0:
		return max(0, len(b.events)-tail)
	}

	for i := range b.events {
		if eventID(i+1) == request.GetTailId() {
			return i + 1
		}
	}
	since := time.Now().Add(-time.Duration(request.GetTailSeconds()) * time.Second)
	if i := slices.IndexFunc(b.events, func(e event) bool { return e.time.After(since) }); i >= 0 {
		return i
	}
	return len(b.events)
}
