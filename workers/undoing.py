"""Requests the undo of each run that has failed under --undo-on-failure."""

from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Refused
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.requests.planning import write_plan
from poolkeeper.requests.rights import Caller

TICK = 1.0
VIA = "--undo-on-failure"


class Undoer:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker

    def tick(self) -> float:
        if self.ledger.leads(self.worker):
            for number in self.ledger.runs_to_undo():
                run, stored = self.ledger.stored_run(number)
                outcome = self.request_undo(run)
                run.undo_due, run.status = False, f"{run.status.partition(' Choose:')[0]} {outcome}"
                change = self.ledger.change()
                change.put_run(run, was=stored)
                change.record("undo", outcome, run=number)
                change.tell_loop(number)
                change.commit()
        return TICK

    def request_undo(self, run: Run) -> str:
        """It goes at once, since whoever confirmed the run asked for it, and the hosts are harming jobs."""
        once, by = f"undo:{run.id}:{run.created}", run.request.by
        arguments = {"run": run.id, "prove": run.request.arguments.get("prove")}
        request = Request("undo", arguments, by, VIA, f"run {run.id} failed", override_freeze=True)
        try:
            handler = RequestHandler(self.pool.config_file, self.ledger)
            undo = self.ledger.run_made_by(once) or handler.submit(
                request, write_plan(self.pool, request), Caller(by, "admin", VIA), once
            )
        except Refused as refusal:
            return f"It is not undone: {refusal}"
        return f"Run {undo.id} undoes it."
