"""Real processes, joined by gloo over loopback."""

import os
import signal
import socket
import time
from types import SimpleNamespace

import psutil
import pytest
import torch
from processes import ACCELERATE_LAUNCH, COMMAND, Python, free_port, torchrun
from toy_runs import events, same_weights, saved_steps, train_arguments, weights
from toys import word_pairs
from vanilla_training.run import network

# Updates have one to three micro-batches, so a process often has less to do than the other, or nothing.
# Adam's usual epsilon would blow up the rounding noise of gradients that are exactly zero in theory.
SETTINGS = {"micro_batch_tokens": 50, "adam_epsilon": 1e-4}


@pytest.fixture(scope="module")
def alone(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("alone")
    command(*train_arguments(folder, **SETTINGS))
    return folder / "run"


def assert_close_runs(run, alone):
    torch.testing.assert_close(weights(run), weights(alone), atol=2e-4, rtol=0)
    for key in ("loss", "learning_rate", "valid_loss", "valid_bleu", "valid_sentences"):
        assert events(run, key) == pytest.approx(events(alone, key), rel=1e-4)
    assert set(events(run, "valid_sentences").values()) == {7}


def test_two_processes_give_the_weights_and_scores_of_one(tmp_path, alone):
    out, err = torchrun(COMMAND, *train_arguments(tmp_path, **SETTINGS)).finished()
    assert "on 2 x cpu" in err and out.count("The finished model") == 1
    assert_close_runs(tmp_path / "run", alone)


def test_two_processes_back_translate_as_one_does(tmp_path, command):
    (tmp_path / "text").write_text("\n".join(german for _, german in word_pairs(31, seed=4)), encoding="utf-8")
    settings, flags = {**SETTINGS, "max_steps": 40, "validate_every": 40}, ["--monolingual", str(tmp_path / "text")]
    command(*train_arguments(tmp_path, "one", **settings), *flags)
    torchrun(COMMAND, *train_arguments(tmp_path, "two", **settings), *flags).finished()
    made = [(tmp_path / name / "stages/back-translations-1.jsonl").read_text() for name in ("one", "two")]
    assert made[0] == made[1] and made[0].count("\n") == 31
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=2e-3, rtol=0)


def test_two_launchers_meet_like_two_machines_and_resume_the_run_of_one(tmp_path, command, alone):
    arguments, port = train_arguments(tmp_path, **SETTINGS), free_port()
    command(*arguments, "--max-steps", 12)
    second = [*arguments[:-1], tmp_path / "elsewhere"]  # it cannot see the first machine's folder
    machines = [
        torchrun(COMMAND, *given, port=port, layout=("--nnodes", 2, "--node-rank", rank))
        for rank, given in enumerate((arguments, second))
    ]
    (_, err), _ = map(Python.finished, machines)
    assert "on 2 x cpu" in err and "Resuming" in err
    assert not (tmp_path / "elsewhere").exists()
    assert_close_runs(tmp_path / "run", alone)


def test_when_a_rank_dies_the_job_fails_and_can_be_resumed(tmp_path, command):
    # With one micro-batch in an update, the second process never has work of its own.
    arguments, run = train_arguments(tmp_path, max_steps=10**6, validate_every=10**6), tmp_path / "run"
    job = torchrun("-m", "vanilla_transformer", *arguments)
    try:
        while not any(run.glob("checkpoints/step-*[05]")):
            assert job.process.is_alive(), job.finished()
            time.sleep(0.05)
        workers = psutil.Process(job.process.pid).children()
        (victim,) = (child for child in workers if child.environ().get("RANK") == "1")
        os.kill(victim.pid, signal.SIGKILL)
        job.finished(succeeds=False)
    finally:
        job.process.terminate()
    last = 10 + max(int(name[5:]) for name in saved_steps(run) if name[5:].isdigit())
    assert "Resuming" in command(*arguments, "--max-steps", last).err
    command(*train_arguments(tmp_path, "unbroken", max_steps=last, validate_every=10**6))
    assert same_weights(run, tmp_path / "unbroken")


def test_a_file_is_shared_among_the_processes_line_for_line(tmp_path, command, alone):
    text = tmp_path / "in.txt"
    text.write_text("".join(f"{source}\n" * (1 + index % 2) + "\n" for index, (source, _) in enumerate(word_pairs(9))))
    out, _ = torchrun(COMMAND, "translate", alone, "--input", text, "--batch-size", 2).finished()
    assert out == command("translate", alone, "--input", text).out


def test_accelerate_launch_runs_the_same_command(tmp_path, alone):
    Python("-m", *ACCELERATE_LAUNCH, "-m", "vanilla_transformer", *train_arguments(tmp_path, **SETTINGS)).finished()
    assert same_weights(tmp_path / "run", alone)


def test_when_one_rank_fails_its_error_is_printed_and_the_job_ends(tmp_path):
    (tmp_path / "failing.py").write_text("""if True:
        import os, sys, time, torch.distributed
        from vanilla_training.optim.updates import Updater
        from vanilla_transformer.cli.main import main

        torch.distributed.destroy_process_group = lambda: time.sleep(999)  # as NCCL's does while another rank waits
        if os.environ["RANK"] == "1":
            Updater.update = lambda *_: {}["only here"]
        try:
            main()
        except Exception:
            sys.excepthook(*sys.exc_info())  # as Python does; a forked worker would only hand it to torchrun
            raise
    """)
    assert "KeyError: 'only here'" in torchrun(tmp_path / "failing.py", *train_arguments(tmp_path)).finished(False)[1]


def test_an_unused_weight_and_a_lack_of_memory_in_the_last_backward_pass_are_survived(tmp_path):
    (tmp_path / "hard.py").write_text("""if True:
        import os, torch
        from vanilla_training.optim.updates import Updater
        from vanilla_transformer.cli.main import main

        start, failures = Updater.__init__, [torch.OutOfMemoryError()] * (os.environ["RANK"] == "0")

        def fail_once(_):
            if failures:
                raise failures.pop()

        def with_a_spare_weight(self, model, *arguments):
            model.spare = torch.nn.Parameter(torch.full([3], 1.0 + int(os.environ["RANK"])))
            model.encoder.layers[0].feed_forward.fc1.weight.register_hook(fail_once)
            start(self, model, *arguments)
            assert model.spare.tolist() == [1, 1, 1]

        Updater.__init__ = with_a_spare_weight
        main()
    """)
    arguments = train_arguments(tmp_path, max_steps=2, dropout=0)
    assert "ran out of memory; repeating update 1 " in torchrun(tmp_path / "hard.py", *arguments).finished()[1]
    assert "spare" in weights(tmp_path / "run")


@pytest.mark.parametrize(
    ("own", "to_master", "master", "chosen"),
    [
        ("127.0.0.1", "10.1.0.2", "first", "ib0"),
        ("127.0.0.1", "127.0.0.1", "first", "eth0"),  # the main machine itself
        ("10.0.0.2", "10.1.0.2", "first", None),
        ("127.0.0.1", "127.0.0.1", "localhost", None),
    ],
)
def test_gloo_does_not_listen_on_loopback_for_other_machines(monkeypatch, own, to_master, master, chosen):
    cards = {"lo": "127.0.0.1", "eth0": "10.0.0.2", "ib0": "10.1.0.2"}
    listed = {name: [SimpleNamespace(family=socket.AF_INET, address=address)] for name, address in cards.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: listed)
    monkeypatch.setattr(network, "_address_towards", lambda host: to_master if host == master else own)
    monkeypatch.setattr(os, "environ", {"MASTER_ADDR": master, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"})
    network.choose_interface()
    assert os.environ.get("GLOO_SOCKET_IFNAME") == chosen
