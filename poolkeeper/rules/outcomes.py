"""What has become of a rule's request on a host, and what that means for its case."""

from typing import Literal, NamedTuple

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.run import Run
from poolkeeper.rules.case import Case, Try
from poolkeeper.rules.rule import Rule

FIRST_PAUSE, LONGEST_PAUSE = 300, 3600


class RequestState(NamedTuple):
    """How a request stands on one host.

    in doubt: The last look before the remedy did not find the condition.
    stopped: The run waits for a person.
    dropped, called off: The run was cancelled by its rule, or by a person.
    """

    kind: Literal[
        "waiting", "working", "in doubt", "stopped", "done", "failed", "absent", "dropped", "called off"
    ]
    why: str = ""
    changed: bool = False

    @property
    def is_over(self) -> bool:
        return self.kind not in ("waiting", "working", "in doubt", "stopped")


def outcome_of(run: Run | None, lane: Lane | None) -> RequestState:
    if run is None:
        return RequestState("dropped")
    changed = bool(lane and (lane.was_changed_or_reconfigured or lane.notes.hold_changed))
    if lane and lane.state in ("done", "failed", "absent"):
        return RequestState(lane.state, lane.why, changed)
    if lane and lane.state == "skipped":
        return RequestState("called off", f"it was skipped in run {run.id}")
    if run.state == "cancelled" and run.cancelled_by == run.request.by:
        return RequestState("dropped", changed=changed)
    if run.state == "cancelled":
        return RequestState("called off", f"run {run.id} was cancelled")
    if run.ended:
        return RequestState("done" if run.state == "succeeded" else "failed", run.status)
    if run.state == "failed":
        return RequestState("stopped", f"run {run.id} has stopped. Retry or cancel it")
    if lane and lane.notes.rule_in_doubt:
        return RequestState("in doubt", lane.notes.rule_in_doubt)
    why = f"waiting for {lane.why}" if lane and lane.why else run.status or run.state
    return RequestState("working" if changed else "waiting", f"run {run.id}: {why}", changed)


def record_result(rule: Rule, case: Case, outcome: RequestState, now: float) -> None:
    """Once the request is over."""
    action, run, was_withdrawn = case.action, case.run, case.withdrawn
    case.action, case.run, case.withdrawn = None, None, False
    match action, outcome.kind:
        case _, "called off":
            case.called_off = outcome.why
        case "hold", _ if outcome.changed:
            case.held = True  # A host that does not answer is closed when it next does.
        case "release", _ if outcome.changed:
            case.close(now)
        case "remedy", _ if was_withdrawn and not outcome.changed:
            pass
        case "remedy", "absent" | "failed" if rule.catches_up and not outcome.changed:
            set_back(rule, case, f"{case.remedy} could not start on it: {outcome.why}", now)
        case "remedy", _ if outcome.changed or outcome.kind != "dropped":
            case.tried += (Try(case.remedy, run, "" if outcome.kind == "done" else outcome.why),)
            case.failed_proof, case.proved, case.setback = "", False, ""
            case.setbacks = case.not_before = 0
            if outcome.changed:
                case.remedy_ended_at = now
            if rule.black_hole and case.held and outcome.kind == "done":
                case.applies, case.steady_since = False, now  # Only a test job can tell.
        case "prove", "done":
            case.proved, case.failed_proof, case.setback = True, "", ""
        case "prove", "failed" if run and not outcome.why.startswith("unproved"):
            case.failed_proof = outcome.why
            set_back(rule, case, "", now)
        case _:
            set_back(rule, case, outcome.why or f"run {run} was cancelled", now)


def set_back(rule: Rule, case: Case, why: str, now: float) -> None:
    pause = min(FIRST_PAUSE, 3 * rule.period) * 2 ** min(case.setbacks, 12)
    case.setback, case.setbacks, case.not_before = why, case.setbacks + 1, now + min(LONGEST_PAUSE, pause)
