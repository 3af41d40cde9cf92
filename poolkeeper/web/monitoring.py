"""Health and Prometheus metrics. They come from the ledger alone, so a scrape costs the pool nothing."""

import time
from collections import Counter
from typing import get_args

from fastapi import APIRouter, Depends, Response
from msgspec import Struct
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from poolkeeper.engine.model.lane import LaneState
from poolkeeper.engine.model.run import RunState
from poolkeeper.requests.compliance import compliance
from poolkeeper.rules.case import State
from poolkeeper.values import Time
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import TheSite, signed_in

router = APIRouter()


class Health(Struct):
    status: str


@router.get("/healthz", **documented(Health))
def health(site: TheSite) -> Response:
    """Answers if Redis does. It needs no token."""
    site.ledger.redis.ping()
    return answer(Health("ok"))


@router.get("/metrics", dependencies=[Depends(signed_in)], **documented("text/plain"))
def metrics(site: TheSite) -> Response:
    """Metrics in Prometheus's text format."""
    registry, now = CollectorRegistry(), time.time()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, ["pool", *labels], namespace="poolkeeper", registry=registry)

    runs = gauge("runs", "Runs that the ledger keeps.", "state")
    stopped = gauge("runs_stopped", "Runs that failed halfway, and wait for retry, skip or cancel.")
    lanes = gauge("lanes", "Lanes of unfinished runs.", "state")
    longest_wait = gauge("longest_wait_seconds", "How long the longest-waiting lane has been at its step.")
    hosts = gauge("hosts", "Hosts known.")
    held = gauge("hosts_held", "Hosts with a hold.")
    behind = gauge("hosts_behind", "Hosts whose holds or settings are not yet in force.")
    workers = gauge("workers", "Live workers, by whether they can take work.", "state")
    frozen = gauge("frozen", "Whether `poolkeeper freeze` is in force.")
    rule_hosts = gauge("rule_hosts", "Hosts where a rule applies, or cannot look.", "rule", "state")
    rule_held = gauge("rule_hosts_held", "Hosts that a rule holds.", "rule")
    rule_overdue = gauge("rule_hosts_overdue", "Hosts that are past a rule's `within`.", "rule")
    rule_failing = gauge("rule_failing", "Whether a rule is bad, cannot look, or is halted.", "rule")
    rule_tripped = gauge("rule_tripped", "Whether max_held keeps a rule from closing hosts.", "rule")

    run_states = Counter((run.pool, run.state) for run in site.ledger.runs())
    for pool in site.config.pool_names:
        ledger = site.handler(pool).ledger
        for state in get_args(RunState):
            runs.labels(pool, state).set(run_states[pool, state])
        unfinished = ledger.unfinished_runs()
        stopped.labels(pool).set(sum(run.state == "failed" for run in unfinished))
        under_way = [
            lane
            for run in unfinished
            if run.started
            for lane in ledger.lanes_without_notes(run.id, run.phase).values()
        ]
        for state in get_args(LaneState):
            lanes.labels(pool, state).set(sum(lane.state == state for lane in under_way))
        waits = (now - lane.since for lane in under_way if lane.state == "waiting" and lane.since)
        longest_wait.labels(pool).set(max(waits, default=0))
        desired, applied, live = ledger.desired(), ledger.applied(), ledger.workers()
        hosts.labels(pool).set(len(ledger.machines()))
        held.labels(pool).set(sum(bool(each.holds) for each in desired.values()))
        behind.labels(pool).set(sum(each.serial != applied.get(name, 0) for name, each in desired.items()))
        workers.labels(pool, "working").set(sum(not worker.problem for worker in live))
        workers.labels(pool, "unable").set(sum(bool(worker.problem) for worker in live))
        rules = compliance(site.config, ledger)
        frozen.labels(pool).set(bool(rules.freeze))
        for rule in rules.rules:
            for state in get_args(State):
                rule_hosts.labels(pool, rule.name, state).set(sum(host.state == state for host in rule.hosts))
            rule_hosts.labels(pool, rule.name, "unknown").set(len(rule.unknown))
            rule_held.labels(pool, rule.name).set(sum(host.held for host in rule.hosts))
            rule_overdue.labels(pool, rule.name).set(
                sum(Time.parse(h.due) < now for h in rule.hosts if h.due)
            )
            rule_failing.labels(pool, rule.name).set(bool(rule.problem))
            rule_tripped.labels(pool, rule.name).set(rule.tripped)
    return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")
