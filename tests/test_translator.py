import itertools
import json
import shutil

import pytest
import torch
from commands import run_command
from processes import only_on_linux
from toys import FRENCH_MODEL

from vanilla_transformer import Translator
from vanilla_transformer.decoding.batches import side_by_side

LONG = (
    "Quand je suis arrivé à la maison hier soir, ma mère préparait le dîner dans la cuisine, mon père lisait le "
    "journal dans le jardin et mes deux petites sœurs jouaient avec le chien de nos voisins devant la porte de "
    "la vieille école."
)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_batch_changes_neither_translations_nor_their_order(french, beam_size):
    translator = Translator(french.model, french.tokenizer, beam_size=beam_size)
    texts = ["La porte est fermée.", LONG, "Oui.", "La porte est fermée."]
    assert translator.translate(texts) == [translator.translate(text) for text in texts]


def test_generate_does_not_stop_at_20_tokens(french):
    batch = french.tokenizer([LONG], return_tensors="pt")
    (output,) = french.model.generate(**batch)
    assert len(output) > 21 and output[-1] == french.tokenizer.eos_token_id
    assert french.model.generate(**batch, max_new_tokens=5).shape == (1, 6)


def test_sentences_are_translated_one_by_one_and_the_spacing_is_kept(french):
    first, second, third = french.translate(["Il pleut.", "Je reste ici.", "Nous sommes fatigués."])
    assert french.translate("Il pleut. Je reste ici. Nous sommes fatigués.") == f"{first} {second} {third}"
    assert french.translate("Il pleut.\n\n\n    Je reste ici.\n") == f"{first}\n\n\n    {second}\n"
    assert french.translate("") == "" and french.translate([]) == []


def test_a_loop_stops_at_the_bound_and_is_flagged():
    translator = Translator.from_pretrained(FRENCH_MODEL, device="cpu")
    word = torch.tensor(translator.tokenizer("dog")["input_ids"][:1])
    translator.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, word, 1e3))
    source = "Le chien est très grand."
    with pytest.warns(UserWarning, match="suspect"):
        assert len(translator.translate(source).split()) == len(translator.tokenizer(source)["input_ids"]) + 50


def test_one_line_goes_out_for_each_line_in(command, french):
    lines = ["Bonne nuit.", "", "   ", "À demain."]
    expected = [french.translate(lines[0]), "", "   ", french.translate(lines[3])]
    assert command("translate", FRENCH_MODEL, stdin="\r\n".join(lines).encode("utf-8-sig")).out.splitlines() == expected
    assert (
        command("translate", FRENCH_MODEL, "--batch-size", 1, stdin="\n".join(lines).encode()).out.splitlines()
        == expected
    )
    assert command("translate", FRENCH_MODEL).out == ""


def test_a_very_long_line_is_translated_in_pieces_and_reported(command):
    text = "Merci.\n" + "le chat mange le poisson " * 600 + "\nIl pleut.\n"
    outcome = command("translate", FRENCH_MODEL, "--json", "--beam-size", 1, stdin=text.encode())
    first, long, last = map(json.loads, outcome.out.splitlines())
    assert first["warnings"] == last["warnings"] == [] and first["translations"][0]["score"] < 0
    assert "pieces" in long["warnings"][0] and "line 2" in outcome.err
    assert len(long["translations"][0]["text"].split()) > 500


def test_files_are_never_overwritten_unasked(tmp_path, command, refusal):
    source, output = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_text("Merci.\n")
    arguments = ["translate", FRENCH_MODEL, "--input", source, "--output"]
    assert command(*arguments, output).out == "" and "Thank" in output.read_text()
    assert "--overwrite" in refusal(*arguments, output)
    assert "the input too" in refusal(*arguments, source, "--overwrite")
    source.write_bytes(b"Oui.\n\xe9t\xe9\n")
    assert "in.txt:2: the text is not UTF-8" in refusal(*arguments, output, "--overwrite")
    assert "Thank" in output.read_text()


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_an_output_file_is_replaced_only_when_the_new_one_is_complete(tmp_path, monkeypatch, fault):
    output, translate, calls = tmp_path / "out.txt", Translator.translate_with_details, itertools.count()
    output.write_text("old")

    def fail_at_the_second_line(*arguments, **options):
        assert output.read_text() == "old"  # what a kill would leave
        if next(calls):
            raise fault
        return translate(*arguments, **options)

    monkeypatch.setattr(Translator, "translate_with_details", fail_at_the_second_line)
    assert run_command(
        "translate", FRENCH_MODEL, "--output", output, "--overwrite", "--batch-size", 1, stdin=b"Oui.\nNon.\n"
    ).status
    assert next(calls) == 2 and [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@only_on_linux
def test_the_file_on_standard_input_can_be_replaced_and_keeps_its_link_and_mode(tmp_path, command, refusal, french):
    path, link = tmp_path / "text", tmp_path / "link"
    path.write_text("Il pleut.\n")
    path.chmod(0o600)
    link.symlink_to(path)
    with path.open("rb") as stdin:
        command("translate", FRENCH_MODEL, "--output", link, "--overwrite", stdin=stdin)
    assert path.read_text() == french.translate("Il pleut.\n") and path.stat().st_mode & 0o777 == 0o600
    assert "none/out: No such file" in refusal("translate", FRENCH_MODEL, "--output", tmp_path / "none" / "out")


@only_on_linux
def test_an_open_descriptor_is_written_and_not_replaced(tmp_path, command):
    with (tmp_path / "log").open("a") as log:
        command("translate", FRENCH_MODEL, "--output", f"/dev/fd/{log.fileno()}", stdin=b"Merci.")
        log.write("after")
    assert (tmp_path / "log").read_text().endswith(".\nafter")


def test_a_folder_without_a_whole_model_gets_one_message(tmp_path, refusal):
    assert "holds no model" in refusal("translate", tmp_path)
    assert "no such folder" in refusal("translate", tmp_path / "missing")


@pytest.mark.parametrize(
    ("name", "text"),
    [("model.safetensors", "cut"), ("config.json", "[]"), ("tokenizer.json", "{}"), ("generation_config.json", "{")],
)
def test_a_damaged_model_gets_one_message(tmp_path, refusal, name, text):
    copy = shutil.copytree(FRENCH_MODEL, tmp_path / "copy")
    (copy / name).write_text(text)
    assert "Cannot load the model" in refusal("translate", copy)


@pytest.mark.parametrize("precision", ["int8", "bf16", "fp16"])
def test_lower_precisions_stay_close_to_float32(french, precision):
    fast = Translator.from_pretrained(FRENCH_MODEL, device="cpu", precision=precision)
    texts = ["Je suis étudiant.", "Il fait froid.", "Où est ma voiture ?"]
    assert fast.translate(texts) == french.translate(texts)
    found, expected = (one.score(LONG, french.translate(LONG)).log_probability for one in (fast, french))
    assert 1e-4 < abs(found - expected) < 0.05 * abs(expected) or (fast.backend == "torch" and precision == "int8")


def test_two_batches_at_once_give_the_same_and_restore_the_threads(french):
    texts = [f"J'ai {number} {'très ' * number}petits chats." for number in range(9)]
    expected, before = french.translate(texts), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert Translator(french.model, french.tokenizer, batch_size=2, backend="torch").translate(texts) == expected
        assert side_by_side(lambda _: torch.get_num_threads(), range(4), french.model) == [1] * 4
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_translation_that_ends_far_too_soon_is_flagged():
    translator = Translator.from_pretrained(FRENCH_MODEL, device="cpu", beam_size=1)
    steps, end = itertools.count(), torch.tensor([translator.tokenizer.eos_token_id])
    translator.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, end, 1e3 * next(steps)))
    with pytest.warns(UserWarning, match="far shorter"):
        assert translator.translate(LONG)
