import pytest
from vanilla_training.settings.presets import PRESETS
from vanilla_training.settings.recipes import Recipe, read_settings

from vanilla_transformer.errors import UserError


@pytest.mark.parametrize(
    ("name", "d_model", "steps", "dropout", "average"),
    [("base", 512, 100_000, 0.1, 5), ("big", 1024, 300_000, 0.3, 20)],
)
def test_base_and_big_are_the_papers(name, d_model, steps, dropout, average):
    expected = {
        "d_model": d_model, "d_ff": 4 * d_model, "num_heads": d_model // 64, "max_steps": steps, "dropout": dropout,
        "average": average, "keep": average, "select_best": False, "batch_tokens": 25000, "adam_beta1": 0.9,
        "adam_beta2": 0.98, "adam_epsilon": 1e-9, "label_smoothing": 0.1, "beam_size": 4, "length_penalty": 0.6,
    }  # fmt: skip
    assert PRESETS[name].select(expected) == expected
    for step in (1, 3999, 4000, 90_000):
        assert PRESETS[name].learning_rate(step) == pytest.approx(d_model**-0.5 * min(step**-0.5, step * 4000**-1.5))


def test_a_recipe_saved_by_windows_or_typed_like_flags_is_read(tmp_path):
    (tmp_path / "r.toml").write_bytes(b'\xef\xbb\xbfPreset = "Base"\r\n\r\nwarmup-steps = 7\r\n')
    assert read_settings(tmp_path / "r.toml") == {"preset": "Base", "warmup_steps": 7}


def test_settings_may_stand_under_their_groups(tmp_path):
    (tmp_path / "r.toml").write_text("keep = 2\n[Model]\nd_ff = 8\n[optimization]\nseed = 0\n[data]\nmax_length = 9\n")
    recipe = Recipe().changed(**read_settings(tmp_path / "r.toml"))
    assert (recipe.run.keep, recipe.model.d_ff, recipe.optimisation.seed, recipe.data.max_length) == (2, 8, 0, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("warmup_step = 7", "did you mean 'warmup_steps'"),
        ("[run]\nd_model = 8", r"put it under \[model\]"),
        ("[model]\npreset = 'base'", "put it above all sections"),
        ("seed = 1\n[optimisation]\nseed = 2", "set twice"),
        ("patience = -1", "patience must be at least 0"),
        ("dropout = 0,1", "not valid TOML"),
        ("dropout = 1.5", "dropout must be below 1"),
        ("max_steps = '5'", "max_steps must be a whole number"),
        ("seed = 99999999999999999999", "seed must be below"),
        ("max_minutes = nan", "max_minutes must be above 0"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        Recipe().changed(**read_settings(tmp_path / "r.toml"))
