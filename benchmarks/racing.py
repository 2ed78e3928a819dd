"""Times one job done by fastexpr and by its peers: warm, best of several, answers compared."""

import time
import timeit
import tracemalloc

import numpy as np

import fastexpr as fx
from benchmarks import peers
from tests.support import run_r

#: Where no goal has been set.
USUAL_GOAL = 2
_PEER_RUNS, _MOST_RUNS = 2, 25
# Short jobs are repeated, on both sides, for about this long after a first run that may compile.
_SECONDS = 1.0

# Runs the job in R. The clock covers neither start-up nor reading the input.
_R_TIMER = """
{setup}
job <- function() {{ {job} }}
times <- c()
for (run in seq_len({most_runs})) {{
  if (run <= {runs}) gc()
  start <- Sys.time(); answer <- job()
  times[run] <- as.numeric(Sys.time() - start, units = "secs")
  if (times[run] > {hopeless} || (run >= {runs} && sum(times[-1]) > {seconds})) break
}}
emit("seconds", min(times)); emit("answer", {answer})
"""


class Race:
    """Call ``ours`` once, ``peer`` or ``r_peer`` for each rival, compare, then ``finish``.

    ``row`` gains a ratio only in ``finish``, so a race whose answers differ has none.
    """

    def __init__(self, benchmark, name, toy):
        self.benchmark, self.name, self.toy = benchmark, name, toy
        self.peers, self.row = {}, {}

    def ours(self, job):
        """Time our job on all threads and on one, and return its answer."""
        if self.toy:
            seconds, answer = _timed(lambda: self.benchmark.pedantic(job))
            self.row = {"job": self.name, "seconds": seconds}
            return answer
        job()
        tracemalloc.start()
        once, _ = _timed(job)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        runs = min(_MOST_RUNS, max(2, int(_SECONDS / once)))
        answer = self.benchmark.pedantic(job, rounds=runs)
        seconds = self.benchmark.stats["min"] if self.benchmark.stats else _timed(job)[0]
        with fx.configure(threads=1):
            one_thread = min(_timed(job)[0] for _ in range(runs))
        self.row = {"job": self.name, "seconds": seconds, "peak MiB": peak / 2**20}
        self.row["thread gain"] = one_thread / seconds
        return answer

    def peer(self, name, job):
        """Time a Python rival, and return its answer."""
        times = []
        while len(times) < (1 if self.toy else _MOST_RUNS):
            seconds, answer = _timed(job)
            times.append(seconds)
            if len(times) >= _PEER_RUNS and sum(times[1:]) > _SECONDS:
                break
        self.peers[name] = min(times)
        return answer

    def can_do_without(self, setup):
        """Whether R lacks a package that the code loads, and another peer has been timed."""
        return bool(self.peers and peers.missing_from_r(setup))

    def r_peer(self, name, job, setup="", *, answer="answer", **inputs):
        """Time R code, and return its value as a table. Inputs are as for ``run_r``.

        ``answer`` is R code, outside the clock, that picks from the value what to return.
        """
        peers.require_r(setup + job)
        if inputs:
            self._note_input(max(inputs.values(), key=np.size))
        code = _R_TIMER.format(
            setup=setup,
            job=job,
            answer=answer,
            runs=_PEER_RUNS,
            most_runs=1 if self.toy else _MOST_RUNS,
            seconds=_SECONDS,
            # A long run that is far behind another peer is not worth repeating.
            hopeless=max(10, 2 * min(self.peers.values(), default=1e9)),
        )
        result = run_r(code, own_process=not self.toy, **inputs)
        self.peers[name] = float(result["seconds"].iloc[0, 0])
        return result["answer"]

    def one_pass(self, values):
        """Note how long one thread of NumPy takes to read a matrix once: the scale of any job."""
        self.row["one pass"] = min(timeit.repeat(np.asarray(values).max, number=1, repeat=3))
        self._note_input(values)

    def _note_input(self, values):
        self.row["input"] = " x ".join(f"{side:,}" for side in np.shape(values))

    def finish(self, goal=USUAL_GOAL):
        """Record the ratio. Call this only after the answers have been compared."""
        peer = min(self.peers, key=self.peers.get)
        ratio = self.peers[peer] / self.row["seconds"]
        self.row |= {"peer": peer, "peer seconds": self.peers[peer], "ratio": ratio, "goal": goal}
        others = (f"{name} {took:.3g}" for name, took in self.peers.items() if name != peer)
        self.row["other peers"] = "; ".join(others)
        self.benchmark.extra_info.update(self.row, peers=self.peers)


def _timed(job):
    start = time.perf_counter()
    answer = job()
    return time.perf_counter() - start, answer
