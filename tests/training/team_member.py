"""What each of the two processes of test_torchrun.py does. One pair does it all, since starting is slow."""

import json
import math
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import torch

from boxwright.api.teams import join_team
from boxwright.cli.main import main
from boxwright.nn.network import Network, Recipe, Targets
from boxwright.training import loop
from boxwright.training.trainer import Trainer

team, notes = join_team("cpu"), {}


class Toy(Network):
    """The batch's one number says which weights are used, and how much."""

    def __init__(self):
        super().__init__()
        self.weights = torch.nn.ParameterList(torch.full((2, 2), 1.0 + team.rank) for _ in range(3))

    def forward(self, pictures):
        raise NotImplementedError

    def loss(self, pictures, targets):
        return sum(weight.sum() * pictures for weight in self.weights[: 1 + team.rank])


def toy_steps():
    trainer, nothing = Trainer(Toy(), Recipe(), team.device, team), Targets(*torch.zeros(4, 0))
    losses = [
        trainer.learn(torch.tensor(value[team.rank]), nothing, 0, 0.5)
        for value in ([1.0, 2.0], [1.0, math.inf])
    ]
    states = [trainer.optimizer.parts[0].state.get(weight) for weight in trainer.network.weights]
    notes["toy"] = {
        "losses": losses,
        "gradients": [state and 10 * state["exp_avg"].mean().item() for state in states],
        "weights": [weight.mean().item() for weight in trainer.network.weights],
    }


def train(name, *options, at_step=lambda step: None):
    note, learn = notes.setdefault(name, {"batches": []}), Trainer.learn

    def watched(self, pictures, targets, step, progress):
        at_step(step)
        loss = learn(self, pictures, targets, step, progress)
        note["batches"].append(int(pictures.sum()))
        note["progress"] = progress
        note["weights"] = sum(value.double().sum().item() for value in self._current)
        return loss

    sys.argv[1:] = ["train", "shapes", "--size", "64", "--device", "cpu", "--json", *options]
    with open(f"{name}.{team.rank}.out", "w") as out, open(f"{name}.{team.rank}.err", "w") as err:
        Trainer.learn = watched
        try:
            with redirect_stdout(out), redirect_stderr(err):
                main()
        except SystemExit as stop:
            note["code"] = stop.code
        Trainer.learn = learn
    Path(f"notes.{team.rank}.json").write_text(json.dumps(notes))


def press_ctrl_c_in_the_second(step):
    if step == 2 and team.rank == 1:
        signal.raise_signal(signal.SIGINT)


toy_steps()
train("whole", "--out", "whole", "--epochs", "4")
train("stopped", "--out", "broken", "--epochs", "4", at_step=press_ctrl_c_in_the_second)
train("resumed", "--out", "broken", "--resume")
# Clocks that tick with the steps, so that load changes nothing. The second's runs fast.
loop.time = SimpleNamespace(monotonic=lambda: len(notes["timed"]["batches"]) * (10 + 40 * team.rank))
loop.CHECKPOINT_SECONDS = math.inf
train("timed", "--out", "timed", "--minutes", "10", "--size", "96")
train("refused", "--out", "whole")
