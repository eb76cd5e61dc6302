package store

import (
	"slices"
	"time"

	"github.com/systole/systole/pkg/heartbeat"
)

// Heartbeat is a workspace with everything that decides its next beat.
type Heartbeat struct {
	heartbeat.Workspace
	Config heartbeat.Config
	Memory string
	// HasIncidents spares a run the search for open incidents when there are none.
	HasIncidents bool
	// LastDay spares a beat the search for its spend. It is as of before the run in flight.
	LastDay DaySpend
	Pulse
}

// Pulse is the part of a heartbeat that its beats change.
type Pulse struct {
	// Rev rises with every change of the heartbeat, of any part.
	Rev int64
	// NextFireAt is when the timer is due. It is zero when none is set.
	NextFireAt time.Time
	// Claim is set from when a beat is taken until it is over. A heartbeat has
	// one claim at most, which is why its runs cannot overlap.
	Claim string
	// Node is the server that holds the claim.
	Node string
	// RunID is set once the claimed beat has become a run.
	RunID string
	Notes
}

// Notes is the bookkeeping of a pulse that no query looks into. Most of the time it is empty.
type Notes struct {
	// Trigger is that of the run in flight, if it is not the timer.
	Trigger heartbeat.Trigger `json:"trigger,omitempty"`
	// Stop asks the node that holds the claim to stop.
	Stop bool `json:"stop,omitempty"`
	// ResumedAt is when the workspace's last pause ended.
	ResumedAt time.Time `json:"resumedAt,omitzero"`

	// BusyUntil is when the last activity lease ends, or ended.
	BusyUntil time.Time `json:"busyUntil,omitzero"`
	// BusySince is the time of the first of the busy skips since the last run.
	BusySince time.Time `json:"busySince,omitzero"`

	// WakeAt is the earliest time for the wake that waits. It is zero if none does.
	WakeAt time.Time `json:"wakeAt,omitzero"`
	// Wakes counts all wakes, so that a beat can tell if one came after it looked.
	Wakes int64 `json:"wakes,omitempty"`
	// WakeHeld is why WakeAt was put off.
	WakeHeld heartbeat.Reason `json:"wakeHeld,omitempty"`
	// WakeRuns holds the starts of the last hour's wake runs.
	WakeRuns []time.Time `json:"wakeRuns,omitempty"`
	// WakeSeq numbers the wake texts, and WakeDone is the last that was dealt with.
	WakeSeq  int64 `json:"wakeSeq,omitempty"`
	WakeDone int64 `json:"wakeDone,omitempty"`

	// Failures counts the failed runs in a row, and Refusals those for credentials.
	Failures int `json:"failures,omitempty"`
	Refusals int `json:"refusals,omitempty"`
	// LockedOut is the pause after repeated refusals.
	LockedOut bool `json:"lockedOut,omitempty"`
	// Backoff is set while NextFireAt is later than the schedule alone would have it.
	Backoff heartbeat.Reason `json:"backoff,omitempty"`

	// FirstCall is zero until a run has asked for a model call under this config.
	FirstCall FirstCall `json:"firstCall,omitzero"`

	// LastSkip is the newest entry of the timeline, if that is not a run.
	LastSkip Skip `json:"lastSkip,omitzero"`
}

// FirstCall is what the latest run showed of its agent's first model call. With
// it, a beat that the budget has no room for is skipped instead of started.
type FirstCall struct {
	Model string `json:"model"`
	// AddedTokens is what the agent adds to the prompts, such as its tools.
	AddedTokens     int64 `json:"addedTokens"`
	MinOutputTokens int64 `json:"minOutputTokens"`
	Subscription    bool  `json:"subscription,omitempty"`
}

// Held reports whether the heartbeat's timer and wakes must wait for a person.
func (h *Heartbeat) Held() bool { return h.Paused || h.LockedOut }

// LookAt is when the scheduler must next look at the heartbeat: the earlier of
// its timer and its waiting wake, each put off while it must wait for the
// workspace to be idle. It is zero when only a change can make a beat due.
// Every write of a heartbeat stores it, and its index is the whole schedule.
func (h *Heartbeat) LookAt() time.Time {
	if h.Claim != "" || !h.Config.Enabled || h.Held() {
		return time.Time{}
	}
	timer, wake := h.NextFireAt, h.WakeAt
	if h.Config.WhenBusy == heartbeat.WhenBusyWait {
		timer = h.whenIdle(timer)
	}
	if wake = h.whenIdle(wake); !wake.IsZero() && (timer.IsZero() || wake.Before(timer)) {
		return wake
	}
	return timer
}

// Busy reports whether another agent's work holds the heartbeat back at t.
func (h *Heartbeat) Busy(t time.Time) bool { return h.Config.InactiveOnly && h.BusyUntil.After(t) }

func (h *Heartbeat) whenIdle(t time.Time) time.Time {
	if !t.IsZero() && h.Busy(t) {
		return h.BusyUntil
	}
	return t
}

// Allowed reports whether an allow list covers a name. A nil list covers all.
func Allowed(list []string, name string) bool { return list == nil || slices.Contains(list, name) }

// Channels returns those of the heartbeat's channels that it is still allowed.
func (h *Heartbeat) Channels() []string {
	return slices.DeleteFunc(slices.Clone(h.Config.Notify), func(name string) bool { return !Allowed(h.Allow.Channels, name) })
}

// Watched returns those of the gate's probes that the heartbeat is still allowed.
func (h *Heartbeat) Watched() []string {
	if h.Config.Gate == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(h.Config.Gate.Probes), func(name string) bool { return !Allowed(h.Allow.Probes, name) })
}

// NewHeartbeat returns the heartbeat of a workspace that was never set.
func NewHeartbeat(id string, createdAt time.Time) Heartbeat {
	return Heartbeat{
		Workspace: heartbeat.Workspace{ID: id, Title: id, Tools: heartbeat.Grants{heartbeat.GrantRead}, CreatedAt: heartbeat.At(createdAt)},
		Config:    heartbeat.DefaultConfig(),
	}
}
