import json
import math
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from safetensors.numpy import load_file

import boxwright as bw
from boxwright.datasets.generated import generate_shapes
from boxwright.networks.sprint import Sprint
from boxwright.nn.storage import load_network
from boxwright.training.batches import Batches
from boxwright.training.checkpoint import read_checkpoint
from boxwright.training.picture_cache import PictureCache
from boxwright.training.validation import Validator

HOST = "127.0.0.1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where two gloo processes have run team_member.py.

    This fixture stands in for torchrun, with its store and its variables, as torchrun's own store listens on
    every interface.
    """
    folder = tmp_path_factory.mktemp("team")
    generate_shapes(folder / "shapes", {"train": 32, "val": 7}, (128, 96))
    listener = socket.create_server((HOST, 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        HOST, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    shared = {"MASTER_ADDR": HOST, "MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", Path(__file__).with_name("team_member.py")]
    members = [
        psutil.Popen(command, cwd=folder, env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    hosts = set()
    try:
        for _ in range(600):
            hosts |= {each.laddr.ip for each in members[0].net_connections() if each.status == "LISTEN"}
            if psutil.wait_procs(members[:1], timeout=1)[0]:
                break
    finally:
        for member in psutil.wait_procs(members, timeout=0)[1]:
            member.kill()  # as torchrun does, once one has failed
        del store
    (folder / "hosts").write_text(" ".join(hosts))
    return folder


@pytest.fixture
def notes(folder):
    return [json.loads((folder / f"notes.{rank}.json").read_text()) for rank in (0, 1)]


def test_gradients_are_means_unused_weights_rest_and_all_skip_a_bad_step(notes):
    for toy in (each["toy"] for each in notes):
        # Both start from the first's weights. Its loss is 4 * 1, and the second's 2 * 4 * 2.
        assert toy["losses"][0] == (4 + 16) / 2 and math.isnan(toy["losses"][1])
        assert toy["gradients"] == [pytest.approx((1 + 2) / 2), pytest.approx((0 + 2) / 2), None]
        assert toy["weights"][0] < toy["weights"][2] == 1
    assert notes[0]["toy"]["weights"] == notes[1]["toy"]["weights"]


def test_the_processes_take_turns_at_one_processs_batches_and_keep_equal_weights(folder, notes):
    split, (_, state, _) = (
        bw.open_dataset(folder / "shapes")["train"],
        read_checkpoint(folder / "whole/checkpoint.safetensors"),
    )
    batches = Batches(split, PictureCache(split, 64), state.plan)
    alone = [int(batches.make(step, step // 2 / 8)[0].sum()) for step in range(16)]
    assert [each["whole"]["batches"] for each in notes] == [alone[0::2], alone[1::2]]
    assert notes[0]["whole"]["weights"] == notes[1]["whole"]["weights"]
    assert [row["epoch"] for row in state.history] == [1, 2, 3, 4]


def test_the_validation_score_is_one_processs(folder):
    file = folder / "timed/model.safetensors"
    card = bw.load(file).card
    alone = Validator(bw.open_dataset(folder / "shapes")["val"], 96).scored(
        load_network(Sprint, card, file), card
    )
    assert alone.scores == pytest.approx(card.scores, abs=1e-4) and card.scores["AP50"] > 0.2


def test_one_speaks_and_nothing_listens_beyond_loopback(folder, notes):
    assert [each["whole"]["code"] for each in notes] == [0, 0]
    assert json.loads((folder / "whole.0.out").read_text())["processes"] == 2
    assert "on 2 cpu processes" in (folder / "whole.0.err").read_text()
    assert "already holds a run" in (folder / "refused.0.err").read_text()
    assert [file.read_text() for file in folder.glob("*.1.[oe]*")] == [""] * 10
    assert (folder / "hosts").read_text() == HOST


def test_ctrl_c_in_one_stops_both_and_they_resume_exactly(folder, notes):
    assert [(each["stopped"]["code"], len(each["stopped"]["batches"])) for each in notes] == [(1, 3)] * 2
    for name in ("model.safetensors", "checkpoint.safetensors"):
        np.testing.assert_equal(load_file(folder / "broken" / name), load_file(folder / "whole" / name))


def test_all_follow_one_clock(notes):
    first, second = (each["timed"] for each in notes)
    assert (first["code"], second["code"], first["progress"]) == (0, 0, second["progress"])
    assert first["weights"] == second["weights"] and 55 <= len(second["batches"]) <= 60


def test_one_process_does_not_import_accelerate():
    script = "import sys, boxwright.api.train as t; t.join_team(None); sys.exit('accelerate' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
