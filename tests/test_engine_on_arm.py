"""The engine built for ARM, with and without its dot products, under an emulator."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from test_engine import request_for
from toys import sentences, toy_model

from vanilla_transformer.decoding.torch_decoder import TorchDecoder
from vanilla_transformer.engine import binding
from vanilla_transformer.engine.shape import shape_of

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, (COMPILER, EMULATOR))), reason=f"needs {COMPILER}, {EMULATOR}"
)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    program, source = tmp_path_factory.mktemp("arm") / "driver", Path(__file__).with_name("engine_driver.cpp")
    flags = ["-std=c++17", "-O1", "-static", "-pthread", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"]
    subprocess.run([COMPILER, *flags, source, "-o", program], check=True)
    return program


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(("cpu", "kernels"), [("neoverse-n1", ["neon", "portable"]), ("cortex-a53", ["portable"])])
def test_arm_gives_what_torch_gives(driver, tmp_path, cpu, kernels, int8):
    model = toy_model(d_model=322, d_ff=131, vocab_size=601, activation="silu", decoder_layers=1)
    (text,), request = sentences([19]), request_for(num_beams=4, max_new_tokens=19, length_penalty=0.6)
    settings = request.search_settings()
    for name, weight in model.named_parameters(remove_duplicate=False):
        weight.detach().float().numpy().tofile(tmp_path / name)
    np.int32(text).tofile(tmp_path / "text")
    (tmp_path / "shape").write_bytes(shape_of(model.config, int8))
    fields = (getattr(settings, name) for name, _ in binding.Settings._fields_[:-1])
    (tmp_path / "settings").write_bytes(binding.Settings(*fields))

    lines = subprocess.check_output([EMULATOR, "-cpu", cpu, driver], cwd=tmp_path, text=True).splitlines()
    assert [line.split()[0] for line in lines] == kernels
    ((expected, _),) = TorchDecoder(model).examine([text], [text], settings, heads=())
    ((best,),) = TorchDecoder(model).search([text], request, 1)
    for line in lines:
        log_probs, tokens = np.split(np.float64(line.split()[1:]), [len(text)])
        if int8:
            assert 1e-4 < np.abs(log_probs - expected).mean() < 0.05 * np.std(expected)
        else:
            np.testing.assert_allclose(log_probs, expected, atol=2e-3)
            assert tokens.tolist() == best.tokens
