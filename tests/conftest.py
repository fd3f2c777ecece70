import gc
import os
import re
import signal
import tempfile
from pathlib import Path

# Set before the libraries read them: tests reach no server, and leave the user's caches alone.
_home = tempfile.TemporaryDirectory(prefix="vanilla-tests-")
os.environ.update(HF_HOME=_home.name, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1", OMP_NUM_THREADS="1")
os.environ["TOKENIZERS_PARALLELISM"] = "false"

import pytest  # noqa: E402
from commands import run_command  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that the libraries have loaded


@pytest.fixture(scope="session", autouse=True)
def few_words_to_replay():
    """Or each fine-tuning of a bundled model would spend seconds on translating its whole vocabulary."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vanilla_training.optim.replay._COMMONEST", 1000)
        yield


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("VANILLA_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public corpora are not in {folder}; set VANILLA_DATA")
    return folder


@pytest.fixture(scope="session")
def command():
    def succeed(*arguments, **options):
        outcome = run_command(*arguments, **options)
        assert outcome.status == 0, outcome.err
        return outcome

    return succeed


@pytest.fixture(scope="session")
def refusal():
    """Runs a command that must fail, and gives its message."""

    def fail(*arguments, **options):
        outcome = run_command(*arguments, **options)
        assert outcome.status == 1, outcome
        return outcome.err[outcome.err.index("Error: ") :]

    return fail


@pytest.fixture(scope="session")
def french():
    from toys import FRENCH_MODEL

    from vanilla_transformer import Translator

    return Translator.from_pretrained(FRENCH_MODEL, device="cpu")


@pytest.fixture(scope="session")
def babbler(french):
    """Random weights, so it has learnt neither to copy nor to attend."""
    import torch

    from vanilla_transformer import Translator, VanillaTransformerConfig, VanillaTransformerModel

    torch.manual_seed(0)
    shape = {"d_model": 16, "d_ff": 16, "num_heads": 2, "encoder_layers": 1, "decoder_layers": 1}
    model = VanillaTransformerModel(VanillaTransformerConfig(len(french.tokenizer), source_lang="fr", **shape))
    words = [i for token, i in french.tokenizer.get_vocab().items() if re.fullmatch(" ?[a-z]{2,}|[.,]", token)]
    mask = torch.full((len(french.tokenizer),), -1e4).index_fill(0, torch.tensor(words), 0)
    model.lm_head.register_forward_hook(lambda *call: call[2] + mask)
    model.generation_config.max_length = 7
    return Translator(model, french.tokenizer, beam_size=1)


@pytest.fixture(params=["MKL", "oneDNN"])
def either_cpu(request, monkeypatch):
    """Takes both choices of kernels, whichever processor runs the tests."""
    monkeypatch.setattr("vanilla_transformer.speed.kernels._MKL_IS_SLOW", request.param == "oneDNN")


@pytest.fixture(params=["fast", "plain"])
def either_path(request, monkeypatch):
    monkeypatch.setenv("VANILLA_TRANSFORMER_PLAIN", str(int(request.param == "plain")))


@pytest.fixture
def browser(chromium):
    """Without what an earlier test's page has logged, even after its server stopped."""
    chromium.get("about:blank")
    chromium.get_log("browser")
    return chromium


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    from benchmarks.chromium import has_chromium, start_chromium

    if not has_chromium():
        pytest.skip("chromium and chromedriver are not on the PATH")
    with start_chromium(tmp_path_factory.mktemp("profile")) as session:
        session.set_window_size(900, 1400)
        yield session
