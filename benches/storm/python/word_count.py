"""The pystorm contender. It takes JOB COMPONENT, and the rules are in cluster.rs."""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from pystorm import Bolt, Spout, Tuple

JOB = json.loads(sys.argv[1])
FOLDER = Path(JOB["folder"])
# Each `next` is a round trip, so it pays to answer with several.
LINES_PER_NEXT = 100


def publish(file: str, text: str) -> None:
    partial = FOLDER / f".{file}"
    partial.write_text(text)
    partial.rename(FOLDER / file)


class Lines(Spout):
    """A line's message id is its number of words."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        book = (FOLDER / "book").read_text()
        self.lines = [(line, len(line.split())) for line in book.splitlines()]
        self.position = self.emitted = self.acked = 0
        self.acked_when_warm: int | None = None
        self.span_start = time.monotonic()
        self.is_measured = False

    def is_done(self) -> bool:
        return self.is_measured and self.position == 0

    def next_tuple(self) -> None:
        if self.is_done():
            return
        end = min(self.position + LINES_PER_NEXT, len(self.lines))
        for line, words in self.lines[self.position : end]:
            self.emit([line], tup_id=words)
            self.emitted += words
        self.position = end % len(self.lines)

    def ack(self, tup_id: int) -> None:
        self.acked += tup_id
        seconds = time.monotonic() - self.span_start
        if self.acked_when_warm is None:
            if seconds >= JOB["warm_secs"]:
                self.acked_when_warm = self.acked
                self.span_start += seconds
                publish("warm", "")
        elif not self.is_measured and seconds >= JOB["measured_secs"]:
            self.is_measured = True
            publish("result", str((self.acked - self.acked_when_warm) / seconds))
        if self.is_done() and self.acked == self.emitted:
            publish("passes", str(self.acked // JOB["words"]))

    def fail(self, tup_id: int) -> None:
        publish("failed", "")


class Split(Bolt):
    def process(self, tup: Tuple) -> None:
        for word in tup.values[0].split():
            self.emit([word])


class Count(Bolt):
    """Storm tells no bolt of the end, so this writes its counts after a quiet tick."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        tasks = context["task->component"].items()
        own = sorted(int(task) for task, name in tasks if name == "count")
        self.index = own.index(context["taskid"])
        self.counts: Counter[str] = Counter()
        self.is_busy = False

    def process(self, tup: Tuple) -> None:
        self.counts[tup.values[0]] += 1
        self.is_busy = True

    def process_tick(self, tup: Tuple) -> None:
        if not self.is_busy:
            lines = (f"{count}\t{word}\n" for word, count in self.counts.items())
            publish(f"counts-{self.index}", "".join(lines))
        self.is_busy = False


if __name__ == "__main__":
    components: dict[str, Any] = {"lines": Lines, "split": Split, "count": Count}
    components[sys.argv[2]]().run()
