"""What works on a Marian model works on its import, with the same outcome. docs/huggingface.md lists the exceptions."""

import copy
import logging
import multiprocessing
import pickle

import pytest
import torch
import transformers
from datasets.fingerprint import Hasher
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from test_import_marian import TEXTS, save_marian
from toys import FRENCH_MODEL
from transformers import AutoModel, DataCollatorForSeq2Seq, GenerationConfig, LogitsProcessorList, pipeline

from vanilla_transformer import Translator
from vanilla_transformer.model.pipeline_translation import TranslationPipeline

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
# The two length penalties differ, but not at 0.
BEAM, SAMPLE = {"num_beams": 3, "length_penalty": 0.0}, {"do_sample": True}
ALL_OUTPUTS = {"return_dict_in_generate": True}
ALL_OUTPUTS |= dict.fromkeys(("output_scores", "output_logits", "output_attentions", "output_hidden_states"), True)
OPTIONS = [
    {}, BEAM, {**BEAM, "num_return_sequences": 2}, {**BEAM, "early_stopping": True}, {"max_length": 5},
    {"max_new_tokens": 3}, {"min_length": 7}, {"min_new_tokens": 6}, {"max_time": 600.0}, {"use_cache": False},
    {"cache_implementation": "static"}, {**BEAM, "cache_implementation": "static", "no_repeat_ngram_size": 2},
    {"disable_compile": True}, SAMPLE, {**SAMPLE, **BEAM}, {**SAMPLE, "temperature": 0.5}, {**SAMPLE, "top_k": 3},
    {**SAMPLE, "top_p": 0.5}, {**SAMPLE, "min_p": 0.2}, {**SAMPLE, "top_h": 0.5}, {**SAMPLE, "typical_p": 0.5},
    {**SAMPLE, "epsilon_cutoff": 0.02}, {**SAMPLE, "eta_cutoff": 0.02}, {"repetition_penalty": 2.0},
    {"encoder_repetition_penalty": 2.0}, {"no_repeat_ngram_size": 2}, {"encoder_no_repeat_ngram_size": 1},
    {"bad_words_ids": None}, {"bad_words_ids": [[5], [6, 7]]}, {**BEAM, "renormalize_logits": False},
    {"forced_bos_token_id": 5}, {"forced_eos_token_id": 0}, {"forced_eos_token_id": None},
    {"remove_invalid_values": True}, {"exponential_decay_length_penalty": (2, 1.5)}, {"suppress_tokens": [5, 6]},
    {"begin_suppress_tokens": [5, 6]}, {"sequence_bias": [[[5], 9.0]]}, {"pad_token_id": 1}, {"bos_token_id": 1},
    {"eos_token_id": [0, 5]}, {"decoder_start_token_id": 5}, {"guidance_scale": 1.0},
    {"watermarking_config": transformers.WatermarkingConfig()}, {"output_scores": True}, ALL_OUTPUTS,
    {**BEAM, **ALL_OUTPUTS}, {**BEAM, **ALL_OUTPUTS, "num_return_sequences": 2, "renormalize_logits": False},
    {"decoder_input_ids": torch.tensor([[5, 6]] * 3)}, {"prefix_allowed_tokens_fn": lambda *_: [0, 5, 6]},
]  # fmt: skip
ONE_TEXT = [
    {"prompt_lookup_num_tokens": 2, "max_matching_ngram_size": 1},
    {"assistant_model": "itself", "num_assistant_tokens": 2, "num_assistant_tokens_schedule": "heuristic"},
    {"assistant_model": "itself", "assistant_confidence_threshold": 0.1},
]
# Each needs code from the Hub, a model without an encoder or with further heads, or a second tokenizer.
NOT_FOR_MARIAN = """penalty_alpha low_memory dola_layers diversity_penalty num_beam_groups constraints force_words_ids
token_healing stop_strings use_mtp speculation_type assistant_early_exit assistant_lookbehind target_lookbehind
assistant_ensemble_weight is_assistant continuous_batching_config prefill_chunk_size"""
OF_OTHER_CACHES = "cache_config max_cache_len compile_config"


@pytest.fixture(scope="module")
def twins(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("parity")
    # Marian forgets to scale the embeddings that prompt tuning gives it.
    marian, tokenizer = save_marian(folder, attn_implementation="eager", dropout=0.0, scale_embedding=False)
    command("import-marian", folder / "marian", "--output", folder / "ours")
    models = marian, AutoModel.from_pretrained(folder / "ours")
    for model in models:
        model.generation_config.update(num_beams=1, max_length=9, forced_eos_token_id=None, length_penalty=None)
    return models, tokenizer


@pytest.fixture
def models(twins):
    return copy.deepcopy(twins[0])


def encoded(twins, texts=TEXTS):
    return twins[1](texts, padding=True, return_tensors="pt")


def on_both(models, call):
    return [(torch.manual_seed(0), call(model))[1] for model in models]


def shapes(value):
    return value.shape if torch.is_tensor(value) else [shapes(part) for part in value]


def test_the_table_has_every_setting():
    tried = {name for options in OPTIONS + ONE_TEXT for name in options}
    known = {name for name in vars(GenerationConfig()) if not name.startswith(("_", "transformers"))}
    assert known - tried - set(f"{NOT_FOR_MARIAN} {OF_OTHER_CACHES}".split()) == set()


@pytest.mark.parametrize("options", OPTIONS + ONE_TEXT, ids=",".join)
def test_generate(twins, models, options):
    inputs = encoded(twins, TEXTS[:1] if any(options is one for one in ONE_TEXT) else TEXTS)

    def generate(model):
        helper = {"assistant_model": copy.deepcopy(model)} if "assistant_model" in options else {}
        return model.generate(**inputs, **options | helper)

    theirs, ours = on_both(models, generate)
    if torch.is_tensor(theirs):
        assert ours.tolist() == theirs.tolist()
        return
    assert type(ours) is type(theirs) and ours.keys() == theirs.keys() and ours.sequences.equal(theirs.sequences)
    steps = ours.sequences.shape[1] - 1  # the stock search may go on after it has its best
    for name in ours.keys() - {"past_key_values", "cache", "beam_indices"}:
        assert shapes(ours[name][:steps]) == shapes(theirs[name][:steps]), name
    found = [
        model.compute_transition_scores(output.sequences, output.scores, output.get("beam_indices"))
        for model, output in zip(models, (theirs, ours), strict=True)
    ]
    is_token = ours.sequences[:, 1:] != twins[1].pad_token_id
    torch.testing.assert_close(found[1][is_token], found[0][is_token], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.get("sequences_scores"), theirs.get("sequences_scores"), atol=1e-4, rtol=1e-4)


def test_other_ways_to_call_generate(twins, models):
    ids, mask = encoded(twins).values()
    processors = LogitsProcessorList([lambda _, scores: scores.roll(1, 1)])
    for model in models:
        model.generation_config.max_new_tokens = 3
    for call in (
        lambda model: model.generate(ids, attention_mask=mask, max_length=7),
        lambda model: model.generate(ids, attention_mask=mask, max_length=7, max_new_tokens=None),
        lambda model: model.generate(ids, None, processors, attention_mask=mask),
        lambda model: model.generate(ids, GenerationConfig(max_new_tokens=5), attention_mask=mask),
        lambda model: model.generate(ids, attention_mask=mask.float(), no_repeat_ngram_size=2, max_new_tokens=None),
        lambda model: model.generate(encoder_outputs=model.get_encoder()(ids, mask), attention_mask=mask),
    ):
        assert torch.equal(*on_both(models, call))


def test_asking_for_scores_changes_no_text(french):
    texts = ["Il pleut.", "Je ne sais pas pourquoi il est parti.", "Ce n'est pas grave.", "Tu en veux encore ?"]
    options = {**french.tokenizer(texts, padding=True, return_tensors="pt"), "length_penalty": 3.0}
    output = french.model.generate(**options, return_dict_in_generate=True, output_scores=True)
    assert output.sequences.equal(french.model.generate(**options))
    assert not output.sequences.equal(transformers.GenerationMixin.generate(french.model, **options, max_length=30))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_tensors": True},
        {"decoder_input_ids": torch.tensor([[5, 6]]), "batch_size": 2},
        {"max_new_tokens": 2},
    ],
    ids=",".join,
)
@pytest.mark.filterwarnings("ignore:.*(length limit|suspect)")
def test_the_pipeline(twins, models, options, caplog):
    texts = [">>deu<< red dog sees old tree.", ">>deu<< child and green boat."]
    transformers.logging.enable_propagation()
    with caplog.at_level(logging.WARNING):
        theirs, ours = (pipeline("translation", model=model, tokenizer=twins[1])(texts, **options) for model in models)
    transformers.logging.disable_propagation()
    assert str(ours) == str(theirs) and "min_new_tokens" not in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"label_smoothing_factor": 0.1},
        {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 1},
        {"gradient_checkpointing": True},
        {"neftune_noise_alpha": 1e-3},
    ],
    ids=",".join,
)
def test_seq2seqtrainer(twins, models, options, tmp_path):
    rows = [twins[1](f"red dog {word}.", text_target="rot Hund.") for word in ("sees", "likes")]
    arguments = {"max_steps": 1, "predict_with_generate": True, "report_to": [], "save_strategy": "no", "use_cpu": True}

    def train(model):
        # Marian's own loss is not divided among accumulated batches.
        own = {} if model is models[0] and "gradient_accumulation_steps" in options else options
        settings = transformers.Seq2SeqTrainingArguments(tmp_path, **arguments, **own, disable_tqdm=True)
        trainer = transformers.Seq2SeqTrainer(model, settings, DataCollatorForSeq2Seq(twins[1], model), rows)
        return trainer.train().training_loss, trainer.predict(rows).predictions.tolist()

    theirs, ours = on_both(models, train)
    assert ours[0] == pytest.approx(theirs[0], rel=1e-3) and ours[1] == theirs[1]


def lora(model, names=("default",)):
    config = LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["out_proj"], r=2, init_lora_weights=False)
    tuned = get_peft_model(model, config, names[0])
    for name in names[1:]:
        tuned.add_adapter(name, config)
    return tuned.eval()


@pytest.mark.parametrize("options", [{}, BEAM], ids=",".join)
def test_peft(twins, models, options):
    """Importing reorders the model's dimensions, so only adapters that add nothing can be the same on both."""
    inputs = encoded(twins)
    mixed = lora(copy.deepcopy(models[1]), ("one", "two"))
    together = mixed.generate(**inputs, adapter_names=["one", "__base__", "two"], **options)
    alone = [models[0].generate(**inputs, **options)[1]]
    for row, name in ((0, "one"), (2, "two")):
        mixed.set_adapter(name)
        alone.insert(row, mixed.generate(**inputs, **options)[row])
    assert twins[1].batch_decode(together, skip_special_tokens=True) == twins[1].batch_decode(
        alone, skip_special_tokens=True
    )

    def prompted(model):
        tuned = get_peft_model(model, PromptTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=2)).eval()
        tuned.prompt_encoder["default"].embedding.weight.data.fill_(0.3)
        return tuned.generate(**inputs, **options), tuned(**inputs, labels=inputs["input_ids"]).loss

    theirs, ours = on_both(models, prompted)
    assert ours[0].equal(theirs[0]) and ours[1].item() == pytest.approx(theirs[1].item(), rel=1e-4)


@pytest.mark.filterwarnings("ignore:.*suspect")
def test_an_adapter_translates_from_its_folder_and_in_the_pipeline_with_all_text_handling(french, tmp_path):
    torch.manual_seed(0)
    tuned, text = lora(AutoModel.from_pretrained(FRENCH_MODEL)), "Je suis fatigué.\n<b>Le chien</b> de {name} est noir."
    tuned.save_pretrained(tmp_path)
    translate = pipeline("translation", model=tuned, tokenizer=french.tokenizer)
    loaded = Translator.from_pretrained(tmp_path)
    assert (
        translate(text)
        == [{"translation_text": loaded.translate(text)}]
        != TranslationPipeline.__call__(translate, text)
    )
    scores = [
        one.score("Il pleut.", "It rains.").score for one in (loaded, Translator(tuned, french.tokenizer), french)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4) != scores[2]


def test_a_translator_and_a_used_pipeline_can_be_pickled():
    translator = Translator.from_pretrained(FRENCH_MODEL, glossary={"chien": "hound", "verte": "teal"})
    texts, before = ["Le chien est noir.", "La porte verte coûte 47,35 €."], Hasher.hash(translator)
    expected = translator.translate_quietly(texts)
    assert Hasher.hash(translator) == before != Hasher.hash(Translator.from_pretrained(FRENCH_MODEL))
    assert pickle.loads(pickle.dumps(translator)).translate_quietly(texts) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(translator.translate, texts).get(60) == expected
    translate = pipeline("translation", model=FRENCH_MODEL)
    assert translate(texts[0]) == pickle.loads(pickle.dumps(translate))(texts[0])
