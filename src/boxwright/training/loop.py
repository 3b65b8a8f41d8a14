"""The training loop."""

import copy
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from boxwright.core.card import Card
from boxwright.core.errors import FailureError
from boxwright.core.messages import clock, say
from boxwright.nn.network import Network
from boxwright.runtime.model_files import CHECKPOINT_FILE
from boxwright.runtime.run_folder import clear_results
from boxwright.runtime.team import Team
from boxwright.training.batches import Batches
from boxwright.training.checkpoint import RunState, save_checkpoint
from boxwright.training.loader import Loader
from boxwright.training.progress import deferred_interrupt, progress_bar
from boxwright.training.trainer import Trainer
from boxwright.training.validation import Validator

LONG_EPOCH = 200  # steps; validation waits for the end of an epoch unless it is longer
GRACE = 0.05  # share of a time limit
CHECK_SHARE = 0.03  # of a time limit; validations that take longer would crowd out the steps
FINISHING_BATCHES = 100
CHECKPOINT_SECONDS = 15
MOST_BAD_STEPS_IN_A_ROW = 50


@contextmanager
def _named_failures() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FailureError("the GPU ran out of memory: try a smaller --size") from error
    except RuntimeError as error:
        # PyTorch raises this from a signal handler, wherever the loop is, and gives it no class of its own.
        if not str(error).startswith("DataLoader worker"):
            raise
        raise FailureError(
            f"a process that loads pictures died, perhaps for lack of memory; go on with --resume ({error})"
        ) from error


class Loop:
    """Drives a `Trainer` to the end of its plan. `best` and `card` are the best model so far.

    `state.step` counts batches, and a team's members each take one. Only its leader validates and saves.
    """

    def __init__(
        self,
        trainer: Trainer,
        batches: Batches,
        validator: Validator,
        card: Card,
        state: RunState,
        folder: Path,
    ) -> None:
        self.trainer, self.batches, self.validator = trainer, batches, validator
        self.card, self.state, self.folder = card, state, folder
        self.best: Network = copy.deepcopy(trainer.average).cpu()
        # The scores that are shown; the first chooses the best model.
        self.headlines = ("accuracy",) if self.best.classifies else ("AP", "AP50")
        self.team = trainer.team or Team()
        self.loader = Loader(batches, trainer.device, self.team.size)

    @property
    def progress(self) -> float:
        steps = (self.state.plan.epochs or math.inf) * self.batches.per_epoch
        by_time = self.state.seconds / (self.state.allowed_seconds or math.inf)
        if self.state.plan.epochs:  # time is only a limit then, which a slow first step should not invoke
            by_time = (by_time - GRACE) / (1 - GRACE)
        return max(self.state.step / steps, by_time)

    @property
    def epoch(self) -> float:
        return self.state.step / self.batches.per_epoch

    @_named_failures()
    def run(self, allowed_seconds: float | None = None, check_seconds: float = 0) -> bool:
        """Train, and return whether the run is complete, which it is not after Ctrl-C.

        A resumed run keeps the time that it was first allowed. `check_seconds` is what a validation costs.
        """
        state = self.state
        state.allowed_seconds = state.allowed_seconds or self.team.decide(lambda: allowed_seconds)
        affordable = check_seconds <= CHECK_SHARE * (state.allowed_seconds or math.inf)
        checks = state.plan.recipe.checks if affordable else ()
        state.validated_at = min(state.validated_at, self.progress)  # the run may have been lengthened
        started, saved, bad_in_a_row = time.monotonic() - state.seconds, -math.inf, 0
        stopped, first_step = False, state.step
        with deferred_interrupt() as interrupted, progress_bar() as show, closing(self.loader):
            while self.progress < 1 and not stopped:
                bad_in_a_row = 0 if self._step() else bad_in_a_row + 1
                if bad_in_a_row == MOST_BAD_STEPS_IN_A_ROW:
                    raise FailureError(f"training stopped: no finite loss in {bad_in_a_row} steps in a row")
                state.seconds, stopped = self.team.agree(time.monotonic() - started, interrupted.is_set())
                show(self.progress, f"epoch {self.epoch:.0f}, {self._time_left()}")

                due = any(state.validated_at < share <= self.progress for share in checks)
                epoch_ended = state.step % self.batches.per_epoch < self.team.size
                may_validate = epoch_ended or self.batches.per_epoch > LONG_EPOCH
                if due and may_validate and self.progress < 1:
                    self._validate()
                elif epoch_ended and self.progress < 1:
                    self._record()
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save()
                    saved = time.monotonic()

            for unreadable in self.team.gather(self.batches.pictures.unreadable):
                self.batches.pictures.leave_out(unreadable)
            if stopped:
                say("Stopping: saving the best model so far. Press Ctrl-C again to quit at once.")
                self._save()  # before the extra validation, so that a resumed run equals an unbroken one
            if state.validated_at < self.progress or not self.card.scores:
                self._validate()
            if not stopped and state.step > first_step:  # a finished run keeps its exports
                self._save()
            return not (stopped or interrupted.is_set())

    def finish(self) -> None:
        """Let the best network fit what is not learnt in steps. The checkpoint stays as the steps left it."""
        torch.default_generator.manual_seed(self.state.plan.seed)
        if self.best.finish(self.batches.covering(min(FINISHING_BATCHES, 3 * self.batches.per_epoch))):
            self.card = self.validator.scored(self.best, self.card)

    def _step(self) -> bool:
        state, own = self.state, self.state.step + self.team.rank
        # Layers such as dropout draw from torch's generator; seeding each step keeps resuming exact.
        on_cpu = self.trainer.device.type == "cpu"
        (torch.default_generator if on_cpu else torch).manual_seed(state.plan.seed * 2**31 + own)
        pictures, targets = self.loader.get(own, self.progress)
        loss = self.trainer.learn(pictures, targets, state.step // self.team.size, self.progress)
        state.step += self.team.size
        if math.isfinite(loss):
            state.losses.append(loss)
        else:
            state.skipped_steps += 1
        return math.isfinite(loss)

    def _record(self, scores: dict[str, float | None] | None = None) -> None:
        state, scores = self.state, scores or {}
        if state.losses:
            row = {
                "epoch": round(self.epoch, 2),
                "seconds": state.seconds,
                "loss": statistics.fmean(state.losses),
            }
            state.history.append(row | {name: scores.get(name) for name in self.headlines})
            state.losses = []

    def _validate(self) -> None:
        if not self.team.leads:
            return
        card = self.validator.scored(self.trainer.average, self.card)
        self._record(card.scores)
        self.state.validated_at = self.progress
        if (card.scores[self.headlines[0]] or 0) >= (self.card.scores.get(self.headlines[0]) or 0):
            self.card, self.state.best_epoch = card, self.epoch
            self.best.load_state_dict(self.trainer.average.state_dict())
        shown = "   ".join(f"{name} {card.scores[name] or 0:.3f}" for name in self.headlines)
        say(f"  epoch {round(self.epoch, 1):>5g}   {shown}   {self._time_left()}")

    def _time_left(self) -> str:
        if self.progress >= 1:
            return "done"
        return f"{clock(self.state.seconds * (1 / max(self.progress, 1e-6) - 1))} left"

    def _save(self) -> None:
        if not self.team.leads:
            return
        best = (self.best if self.card.scores else self.trainer.average).state_dict()
        save_checkpoint(self.folder / CHECKPOINT_FILE, self.card, best, self.state, self.trainer.state_dict())
        clear_results(self.folder)
