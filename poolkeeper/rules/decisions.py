"""What one rule does next, from its cases, the hosts' holds and the time. It does no I/O."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping
from typing import NamedTuple

from poolkeeper.rules.case import Action, Case, Observation, State
from poolkeeper.rules.outcomes import RequestState, record_result
from poolkeeper.rules.rule import Rule
from poolkeeper.values import Share, clock, span

RELAPSE_WITHIN = 86400
MOST_RELAPSES = MOST_SETBACKS = 3
SHORTEST_CALM, LONGEST_CALM = 30, 3600


class HostFacts(NamedTuple):
    """`left_closed` is by a failed remedy of the rule's."""

    held: bool = False
    left_closed: bool = False
    being_changed_by: int | None = None
    changed_at: float = 0
    outcome: RequestState | None = None
    runs_jobs: bool = True


class Move(NamedTuple):
    state: State
    why: str
    action: Action | None = None
    remedy: str = ""


class Breaker:
    """The breaker: the hosts that all rules together keep closed."""

    def __init__(self, max_held: Share, hosts: int, taken: set[str]) -> None:
        """A share is rounded down, but not to none."""
        share = max(1, math.floor(float(max_held[:-1]) * hosts / 100)) if max_held.endswith("%") else hosts
        self.size, self.taken = min(share, max_held.of(hosts)), taken

    @property
    def is_full(self) -> bool:
        return len(self.taken) >= self.size

    def take(self, host: str) -> bool:
        if not self.is_full:
            self.taken.add(host)
        return host in self.taken


class Terms(NamedTuple):
    """`rolling` are the remedies that have a --max-out. The others close all their hosts at once.

    With `frozen` the rule does nothing. With `stopped` it starts no remedy, and with `halted` it also
    withdraws those that wait. Each says why.
    """

    rolling: Container[str] = ()
    frozen: str = ""
    stopped: str = ""
    halted: str = ""
    gathers: bool = True  # A remedy waits for the other hosts that need it.


def note(rule: Rule, cases: dict[str, Case], host: str, seen: Observation) -> None:
    """Most hosts have no case, and get none while the rule does not apply."""
    if (case := cases.get(host)) is None:
        if seen.applies is False:
            return
        case = cases[host] = Case()
    if case.held if rule.black_hole else seen.at < case.observed_at:
        return
    if seen.applies is not case.applies:
        case.applies, case.steady_since = seen.applies, seen.at
    case.observed_at, case.detail = seen.at, seen.detail


class RuleDecision:
    """`requests` has the hosts for each action and remedy. `held_back` find the breaker full."""

    def __init__(self, rule: Rule, terms: Terms, breaker: Breaker, now: float) -> None:
        self.rule, self.terms, self.breaker, self.now = rule, terms, breaker, now
        self.requests = defaultdict[tuple[Action, str], list[str]](list)
        self.held_back: list[str] = []

    def make(self, cases: dict[str, Case], facts: Mapping[str, HostFacts]) -> RuleDecision:
        """The cases are brought up to date, but for the requests, which have yet to be made."""
        wanted = defaultdict[tuple[Action, str], list[str]](list)
        for host, case in list(cases.items()):
            self.update(case, facts[host])
            if move := self.next_move(case, facts[host]):
                case.state, case.why = move.state, move.why
                if move.action and self.terms.frozen:
                    case.state, case.why = "waiting", self.terms.frozen
                elif move.action:
                    wanted[move.action, move.remedy].append(host)
            elif case.applies is False and self.now - case.closed_at > RELAPSE_WITHIN:
                del cases[host]
        for (action, remedy), hosts in wanted.items():
            self.request(action, remedy, {host: cases[host] for host in hosts})
        return self

    def request(self, action: Action, remedy: str, cases: dict[str, Case]) -> None:
        closes_all = action == "hold" or (action == "remedy" and remedy not in self.terms.rolling)
        if action == "remedy" and self.terms.gathers and self.now < (start := self.gathered_at(cases)):
            for case in cases.values():
                case.why = (
                    f"{remedy} is to be requested at {clock(start)}, for all hosts that need it by then"
                )
            return
        for host, case in sorted(cases.items(), key=lambda each: (each[1].since, each[0])):
            if closes_all and not self.breaker.take(host):
                case.why = f"waiting for a place, since max_held is {self.breaker.size}"
                self.held_back.append(host)
            else:
                case.counts_as_held |= closes_all
                self.requests[action, remedy].append(host)

    def gathered_at(self, cases: dict[str, Case]) -> float:
        """Checks are spread over their period, so waiting that long lets one run serve all hosts."""
        rule, first = (
            self.rule,
            min(max(case.since + self.rule.for_, case.remedy_ended_at) for case in cases.values()),
        )
        return first + (min(rule.period, rule.within / 10 if rule.within else 60) if rule.if_ else 0)

    def update(self, case: Case, host: HostFacts) -> None:
        rule, now = self.rule, self.now
        if host.outcome and host.outcome.is_over:
            record_result(rule, case, host.outcome, now)
        if case.held and not host.held and case.action != "release":
            case.held, case.called_off, case.given_up = False, "its hold was released by hand", ""
            case.remedy_ended_at = (
                now if rule.black_hole else case.remedy_ended_at
            )  # Only later jobs can show it up again.
        elif host.held or host.left_closed:  # Perhaps the ledger was restored from a copy.
            case.since, case.confirmed = case.since or now, True
            case.held |= host.held and case.action != "hold"
        if rule.black_hole:
            self.let_verdict_stand(case)
        if case.applies and not case.since and self.applies(case, host):
            case.since = case.observed_at
            if now - case.closed_at > RELAPSE_WITHIN:
                case.rearm()
        if case.since and not case.confirmed:
            self.confirm(case, host)
        if case.applies:
            case.proved = False
        # A host that a rolling remedy has failed on counts against --max-out instead.
        case.counts_as_held = case.held or (case.counts_as_held and bool(case.run or host.left_closed))

    def let_verdict_stand(self, case: Case) -> None:
        """A closed host runs nothing, so only a test job can clear it. An open one is cleared by its jobs."""
        is_untreatable = not (case.run or self.remedies_left(case))
        has_lapsed = (
            self.now - case.observed_at > max(60, 3 * self.rule.period)
            or case.observed_at < case.remedy_ended_at
        )
        if case.applies is not False and (is_untreatable if case.held else has_lapsed):
            case.applies, case.steady_since = False, self.now
        if case.held or not case.applies:
            case.observed_at = self.now

    def confirm(self, case: Case, host: HostFacts) -> None:
        if case.applies is False or host.being_changed_by or host.changed_at > case.since:
            case.close(self.now)
        elif (
            self.applies(case, host)
            and case.observed_at - max(case.since, case.steady_since) >= self.rule.for_
        ):
            case.confirmed = True
            case.relapses += self.now - case.closed_at <= RELAPSE_WITHIN
            if self.rule.within:
                case.tried = ()  # A second patch calls for the same remedy.
            if case.relapses >= MOST_RELAPSES:
                case.given_up = f"it has come back {case.relapses} times, each within a day"

    def settled_at(self, case: Case, host: HostFacts) -> float:
        return max(case.remedy_ended_at, host.changed_at) + self.rule.time_to_settle

    def applies(self, case: Case, host: HostFacts) -> bool:
        is_settled = not host.being_changed_by and case.observed_at >= self.settled_at(case, host)
        return bool(case.applies) and is_settled and self.rule.is_fresh(case.observed_at, self.now)

    def clear_at(self, case: Case, host: HostFacts) -> float:
        """From when a look that finds the condition clear is believed. Each relapse makes that later."""
        rule = self.rule
        calm = min(LONGEST_CALM, min(rule.period, SHORTEST_CALM) * 4**case.relapses)
        # A reboot also stops whatever raised an alert, so its end is no cure at first.
        back = self.settled_at(case, host) if rule.alert else max(case.remedy_ended_at, host.changed_at)
        return max(back, case.steady_since + max(calm, rule.for_))

    def is_clear(self, case: Case, host: HostFacts) -> bool:
        return (
            case.applies is False
            and not host.being_changed_by
            and case.observed_at >= self.clear_at(case, host)
        )

    def next_move(self, case: Case, host: HostFacts) -> Move | None:
        if not case.since:
            return None
        if case.run and host.outcome:
            return self.while_under_way(case, host, host.outcome)
        if not case.confirmed:
            return Move("suspected", f"the condition must hold for {span(self.rule.for_)}")
        if host.being_changed_by:
            return Move("waiting", f"waiting for run {host.being_changed_by} to finish with it")
        if case.given_up and case.held:
            return Move("needs-a-person", f"{case.given_up}{self.what_was_tried(case)}")
        if self.is_clear(case, host):
            return self.when_clear(case, host)
        if case.called_off:
            return Move("needs-a-person", case.called_off)
        if self.applies(case, host):
            if self.rule.offline and not case.held:
                return self.unless_set_back(case, Move("waiting", "about to be held", "hold"))
            return self.remedy(case)
        if case.state == "needs-a-person" and case.applies is not False:
            return Move(case.state, case.why)
        if case.applies is None:
            return Move("waiting", f"the condition is unknown: {case.detail}")
        awaited = "stays clear" if case.applies is False else "still holds"
        return Move("mending" if case.tried else "waiting", f"waiting to see whether the condition {awaited}")

    def while_under_way(self, case: Case, host: HostFacts, outcome: RequestState) -> Move:
        is_needless = self.is_clear(case, host) and not case.failed_proof
        if case.action == "remedy" and not outcome.changed:
            is_unwanted = case.called_off or case.remedy not in self.rule.remedies
            if outcome.kind == "in doubt" and not case.withdrawn:
                case.applies, case.steady_since, case.detail = None, self.now, outcome.why
            case.withdrawn |= bool(
                is_needless or is_unwanted or self.terms.halted or outcome.kind == "in doubt"
            )
        if outcome.kind == "stopped":
            return Move("needs-a-person", outcome.why)
        is_mending = outcome.kind == "working" or case.action in ("prove", "release")
        return Move("mending" if is_mending and case.action != "hold" else "waiting", outcome.why)

    def when_clear(self, case: Case, host: HostFacts) -> Move | None:
        if not (case.held or host.left_closed):
            case.close(self.now)
            return None
        if case.proved or not (self.rule.prove and host.runs_jobs):
            return self.unless_set_back(case, Move("mending", "about to be released", "release"))
        if case.failed_proof and (move := self.remedy(case)).action:
            return move
        proof = self.unless_set_back(case, Move("mending", "about to be proved", "prove"))
        return self.remedy(case) if case.failed_proof and not proof.action else proof

    def remedies_left(self, case: Case) -> list[str]:
        left = list(self.rule.remedies)
        for each in case.tried:
            if each.remedy in left:
                left.remove(each.remedy)
        return left

    def remedy(self, case: Case) -> Move:
        if case.given_up or not (left := self.remedies_left(case)):
            cause = case.given_up or case.failed_proof or case.detail or "the condition holds"
            return Move("needs-a-person", f"{cause}{self.what_was_tried(case)}")
        if why := self.terms.halted or self.terms.stopped:
            return Move("needs-a-person", why)
        return self.unless_set_back(case, Move("waiting", f"about to request {left[0]}", "remedy", left[0]))

    def what_was_tried(self, case: Case) -> str:
        return f". Tried: {'; '.join(map(str, case.tried))}" if case.tried else ""

    def unless_set_back(self, case: Case, move: Move) -> Move:
        if self.now >= case.not_before or (move.action == "remedy" and not case.setback):
            return move
        # A host that was down comes back by itself. One that cannot be held, proved or released may not.
        may_pass = move.action == "remedy" and case.setbacks < MOST_SETBACKS
        return Move("waiting" if may_pass else "needs-a-person", case.setback)
