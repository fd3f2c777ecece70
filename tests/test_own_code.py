"""A folder gives the model that was saved in it, or a refusal."""

import copy
import json
import pickle
import re
import shutil
import types
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from processes import Python, without_the_package
from torch import nn
from toys import SHAPE, batch_of, sentences, shaken, toy_model
from transformers import AutoConfig, AutoModel, pipeline
from transformers.activations import ACT2FN

from vanilla_transformer import Translator, VanillaTransformerConfig, VanillaTransformerModel
from vanilla_transformer.model import modeling_vanilla as paper

BATCH = batch_of(sentences([3, 9]), sentences([7, 2], seed=1))
TEXT = "red dog sees old tree."
LAYERS = """import torch
from torch.nn import functional as F
from vanilla_transformer.model.modeling_vanilla import EncoderLayer, FeedForward

GAIN, ACTIVATIONS, FLOOR = 1.0, {"gelu": F.gelu}, float("-inf")

class Smeared(FeedForward):
    def __init__(self, config):
        super().__init__(config)
        self.register_buffer("table", torch.linspace(1, 2, config.d_model), persistent=False)

    def forward(self, x):
        return super().forward(x) + self.table * F.pad(x, (0, 0, 1, -1))

def scaled(x):
    return GAIN * ACTIVATIONS["gelu"](x).clamp(min=FLOOR)

class PreNormLayer(EncoderLayer):
    def forward(self, x, mask):
        x = x + self.self_attn(self.self_attn_layer_norm(x), mask)
        return x + scaled(self.feed_forward(self.feed_forward_layer_norm(x)))
"""
# As people write them: it has no guard for __main__, a secret, and globals named like the class's own variables.
SCRIPT = f"""import json, sys
sys.path.insert(0, ".")
import my_layers
from my_layers import PreNormLayer as Layer, Smeared
from torch import nn
from toy_runs import RECIPE
from toys import word_pairs
from vanilla_training import train
from vanilla_transformer import VanillaTransformerModel

TOKEN, config, index = "hf_secret", object(), object()
my_layers.GAIN = 3.0

class PreNorm(VanillaTransformerModel):
    depth, activation = 1, nn.ReLU

    def __init__(self, config):
        super().__init__(config)
        self.encoder.layers = nn.ModuleList(Layer(config, index) for index in range(self.depth))
        self.decoder.layers[0].feed_forward = Smeared(config)
        self.decoder.layers[0].feed_forward.activation = self.activation()
        self.post_init()

PreNorm.depth, PreNorm.activation = 2, nn.Tanh
trained = train(word_pairs(40), "run", model=PreNorm, source_lang="en", target_lang="de", **RECIPE | dict(max_steps=2))
print(json.dumps([trained.score({TEXT!r}, "rot Hund.").log_probability, trained.translate_quietly([{TEXT!r}])[0]]))
"""
RUN_SCRIPT = "import os, runpy, sys; os.chdir(sys.argv[1]); runpy.run_path('my_script.py', run_name='__main__')"


@pytest.fixture(scope="module")
def subclassed(tmp_path_factory):
    """The folder of a run, a score by the model that was trained, and its translation."""
    folder = tmp_path_factory.mktemp("subclass")
    (folder / "my_layers.py").write_text(LAYERS)
    (folder / "my_script.py").write_text(SCRIPT)
    out, err = Python("-c", RUN_SCRIPT, folder).finished()
    assert "--trust-remote-code" in err
    return folder / "run", *json.loads(out)


@pytest.mark.filterwarnings("ignore:.*suspect")
def test_a_subclass_loads_with_its_code_and_nothing_else_of_its_script(subclassed, command):
    run, score, translation = subclassed
    assert not any(word in path.read_text() for path in run.glob("*.py") for word in ("hf_secret", "word_pairs"))
    translator = Translator.from_pretrained(run, trust_remote_code=True)
    assert type(translator.model).__name__ == "PreNorm" and translator.backend == "torch"
    assert translator.score(TEXT, "rot Hund.").log_probability == pytest.approx(score)
    assert pipeline("translation", model=run, trust_remote_code=True)(TEXT) == [{"translation_text": translation}]
    assert not translator.model.can_cache()
    assert command("translate", run, "--trust-remote-code", stdin=TEXT.encode()).out == translation + "\n"


def test_such_a_model_takes_an_adapter_and_can_be_pickled(subclassed, tmp_path):
    run, score, _ = subclassed
    model = AutoModel.from_pretrained(run, trust_remote_code=True)
    get_peft_model(model, LoraConfig(target_modules=["fc1"])).save_pretrained(tmp_path)  # it adds nothing yet
    (tmp_path / "pickled").write_bytes(pickle.dumps(Translator.from_pretrained(tmp_path, trust_remote_code=True)))
    code = (
        f"import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).score({TEXT!r}, 'rot Hund.').log_probability)"
    )
    assert float(Python("-c", code, tmp_path / "pickled").finished()[0]) == pytest.approx(score)


def test_a_run_is_not_resumed_with_other_code(subclassed, tmp_path):
    folder = shutil.copytree(subclassed[0].parent, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "my_layers.py").write_text(LAYERS.replace("x + scaled", "x - scaled"))
    assert "the model's code has changed" in Python("-c", RUN_SCRIPT, folder).finished(succeeds=False)[1]


def test_without_the_package_its_card_works_and_saving_again_keeps_the_code(subclassed, tmp_path, monkeypatch):
    run, score, _ = subclassed
    monkeypatch.chdir(run)
    example = re.search(r"```python\n(.*?)\nprint", Path("README.md").read_text(), re.DOTALL)[1]
    code = f"""{example}
batch = translate.tokenizer({TEXT!r}, text_target="rot Hund.", return_tensors="pt")
print(json.dumps([-translate.model(**batch, num_items_in_batch=1).loss.item(), translate({TEXT!r})]))
translate.model.save_pretrained(sys.argv[1])
translate.tokenizer.save_pretrained(sys.argv[1])
"""
    ((found, translations),) = without_the_package(code, tmp_path)
    assert found == pytest.approx(score) and translations[0]["translation_text"]
    again = Translator.from_pretrained(tmp_path, trust_remote_code=True)
    assert again.score(TEXT, "rot Hund.").log_probability == pytest.approx(score)


def test_no_loader_builds_the_plain_model_in_its_place(subclassed, refusal, tmp_path):
    run = subclassed[0]
    loaders = AutoModel.from_pretrained, VanillaTransformerModel.from_pretrained, Translator.from_pretrained
    loaders += (lambda path: AutoModel.from_config(AutoConfig.from_pretrained(path)),)
    for load in (*loaders, lambda path: pipeline("translation", model=path)):
        with pytest.raises(ValueError, match="is a PreNorm, which has code of its own"):
            load(run)
    corpus = "--train", "any.tsv"
    for arguments in (["export", run, "--to", "marian"], ["train", "--from", run, *corpus], ["translate", run]):
        assert "is a PreNorm" in refusal(*arguments, "--output", tmp_path / "new")


class WideConfig(VanillaTransformerConfig):
    def __init__(self, factor=1, **settings):
        self.factor = factor
        super().__init__(**settings)

    @property
    def width(self):
        return self.factor * self.d_ff


def with_own_config():
    scale = 0.25

    class Wide(paper.VanillaTransformerModel):
        config_class = WideConfig

        def __init__(self, config):
            super().__init__(config)
            self.encoder.layers[0].feed_forward = nn.Sequential(
                nn.Linear(16, config.width), nn.Linear(config.width, 16)
            )
            self.decoder.scale = scale

    return shaken(Wide(WideConfig(3, **SHAPE)), torch.float32)


def test_a_local_class_with_its_own_config_is_saved_too(tmp_path):
    (model := with_own_config()).save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    torch.testing.assert_close(loaded(**BATCH).logits, model(**BATCH).logits)
    toy_model().save_pretrained(tmp_path)
    assert not (tmp_path / "modeling_custom.py").exists() and AutoModel.from_pretrained(tmp_path)


class Halved(paper.FeedForward):
    def forward(self, x):
        return super().forward(x) / 2


def in_a_notebook(_):
    exec("class Mine(VanillaTransformerModel): pass", cell := {"VanillaTransformerModel": VanillaTransformerModel})
    return cell["Mine"](toy_model().config)


def using_an_object(_):
    settings = Path("settings")

    class Mine(VanillaTransformerModel):
        def extra_repr(self):
            return settings.name

    return Mine(toy_model().config)


def given_an_argument(_):
    class Mine(VanillaTransformerModel):
        def __init__(self, config, alpha=1.0):
            super().__init__(config)
            self.alpha = alpha

    return Mine(toy_model().config, alpha=5.0)


def with_a_stale_default(_):
    gain = 1.0

    class Mine(VanillaTransformerModel):
        def gains(self, first=gain):
            return first, gain

    gain = 2.0
    return Mine(toy_model().config)


def with_a_patched_function(monkeypatch):
    monkeypatch.setattr(paper, "sinusoids", lambda *shape: torch.zeros(shape))
    return toy_model()


def changed(place, value):
    def change(_):
        model, (path, _, name) = toy_model(), place.rpartition(".")
        setattr(model.get_submodule(path), name, value(model))
        return model

    return change


def with_a_patched_class(monkeypatch):
    monkeypatch.setattr(paper.FeedForward, "forward", lambda self, x: x)
    return toy_model()


@pytest.mark.parametrize(
    "build",
    [
        in_a_notebook,
        using_an_object,
        given_an_argument,
        with_a_stale_default,
        with_a_patched_class,
        with_a_patched_function,
        changed("encoder.embed", lambda model: types.MethodType(lambda *_: None, model.encoder)),
        changed("encoder.layers.0.feed_forward.activation.forward", lambda _: torch.tanh),
        changed("encoder.positions.kind", lambda _: "none"),
        changed("encoder.layers.0.feed_forward", lambda model: Halved(model.config)),
        changed("encoder.layers.0.feed_forward.activation", lambda _: ACT2FN["gelu_new"]),
        changed("encoder.layers.0.feed_forward.forward", lambda _: lambda x: x),
        changed("encoder.layers", lambda model: model.encoder.layers[:1]),
        changed("encoder.scale", lambda _: 1.0),
    ],
)
def test_where_the_code_cannot_be_saved_loaders_refuse(build, tmp_path, monkeypatch):
    (model := build(monkeypatch)).save_pretrained(tmp_path)
    for trust in (None, True):
        with pytest.raises(ValueError, match="whose code is not saved with it"):
            AutoModel.from_pretrained(tmp_path, trust_remote_code=trust)
    assert AutoModel.from_pretrained(tmp_path, architectures=None).lm_head.weight.equal(model.lm_head.weight)


def test_what_libraries_do_to_a_model_leaves_it_the_plain_one(tmp_path):
    from accelerate.hooks import ModelHook, add_hook_to_module

    model = get_peft_model(toy_model(), LoraConfig(target_modules=["fc1"])).merge_and_unload()
    model.resize_token_embeddings(64, mean_resizing=False)
    model.gradient_checkpointing_enable()
    add_hook_to_module(model.encoder, ModelHook())
    model.decoder.register_forward_hook(lambda *_: None)
    model.decoder.dropout.p = 0.3
    del model.decoder.layers[1]
    model.config.decoder_layers = 2
    model.half().save_pretrained(tmp_path)
    assert type(AutoModel.from_pretrained(tmp_path)) is VanillaTransformerModel


def test_a_translator_calls_a_subclasss_own_generate(french):
    class Terse(VanillaTransformerModel):
        def generate(self, *arguments, **options):
            return super().generate(*arguments, **options | {"max_new_tokens": 1})

    (model := copy.deepcopy(french.model)).__class__ = Terse
    assert Translator(model, french.tokenizer, raw=True).translate_quietly(["Il est fatigué."]) == ["He"]
