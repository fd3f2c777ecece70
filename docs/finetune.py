"""Fine-tunes a translation model with Accelerate and public Hugging Face APIs alone. Copy it and change it.

accelerate launch finetune.py --model MODEL --train train.jsonl --valid valid.jsonl --output tuned

Each line of the two files is {"translation": {"fr": ..., "en": ...}}, as `vanilla-transformer corpus --jsonl` writes.
"""

import argparse
from pathlib import Path

import evaluate
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from datasets import load_dataset
from torch.utils.data import DataLoader
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq, get_scheduler

import vanilla_transformer  # registers the model with the Auto classes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=vanilla_transformer.bundled_model_path())
    parser.add_argument("--train", required=True)
    parser.add_argument("--valid", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=16, help="sentences for each process")
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    arguments = parser.parse_args()
    if arguments.output.exists() and any(arguments.output.iterdir()):
        parser.error(f"{arguments.output} is not empty")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    accelerator = Accelerator(cpu=not torch.accelerator.is_available())
    set_seed(1)
    model = AutoModelForSeq2SeqLM.from_pretrained(arguments.model)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    source, target = model.config.source_lang, model.config.target_lang

    def tokenize(row: dict) -> dict:
        return tokenizer(row["translation"][source], text_target=row["translation"][target])

    with accelerator.main_process_first():
        corpus = load_dataset("json", data_files={"train": arguments.train, "valid": arguments.valid})
        tokens = corpus.map(tokenize, remove_columns=corpus["train"].column_names)
    collator = DataCollatorForSeq2Seq(tokenizer, model)
    train = DataLoader(tokens["train"], arguments.batch_size, shuffle=True, collate_fn=collator)
    valid = DataLoader(tokens["valid"], arguments.batch_size, collate_fn=collator)
    references = [row[target] for row in corpus["valid"]["translation"]]

    optimizer = torch.optim.AdamW(model.parameters(), arguments.learning_rate, betas=(0.9, 0.98))
    steps = arguments.epochs * len(train)  # counted over all processes, as the prepared scheduler counts them
    schedule = get_scheduler("linear", optimizer, num_warmup_steps=steps // 10, num_training_steps=steps)
    model, optimizer, train, valid, schedule = accelerator.prepare(model, optimizer, train, valid, schedule)
    bleu = evaluate.load(vanilla_transformer.metric_path(), "bleu", keep_in_memory=True)

    def report(epoch: int) -> None:
        generator, texts = accelerator.unwrap_model(model).eval(), []
        for batch in valid:
            output = generator.generate(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
            output = accelerator.pad_across_processes(output, dim=1, pad_index=tokenizer.pad_token_id)
            texts += tokenizer.batch_decode(accelerator.gather_for_metrics(output), skip_special_tokens=True)
        score = bleu.compute(predictions=texts, references=references)["score"]
        accelerator.print(
            f"epoch {epoch}: BLEU {score:.1f} ({len(texts)} sentences, {accelerator.num_processes} processes)"
        )

    report(0)
    for epoch in range(1, arguments.epochs + 1):
        model.train()
        for batch in train:
            accelerator.backward(model(**batch).loss)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        report(epoch)

    if accelerator.is_main_process:
        accelerator.unwrap_model(model).save_pretrained(arguments.output)
        tokenizer.save_pretrained(arguments.output)
    accelerator.end_training()


if __name__ == "__main__":
    main()
