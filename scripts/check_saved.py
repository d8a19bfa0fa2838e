"""Checks that transformers, or PEFT for an adapter, gets the validation loss that gocompile reported.

    gocompile train --model MODEL --data FILE --validation HELD_OUT --save DIR
    python scripts/check_saved.py DIR

It tokenizes the validation file again with Hugging Face's tokenizer, so that is checked too. The file may be
plain text, or JSON lines with input_ids, text, or messages. It needs torch, transformers and peft.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig, PreTrainedTokenizerFast

IGNORE = -100
Row = tuple[list[int], list[int]]  # ids and labels


def load(folder: Path) -> torch.nn.Module:
    adapter = folder / "adapter_config.json"
    if not adapter.exists():
        return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    from peft import PeftModel

    base = load(Path(json.loads(adapter.read_text())["base_model_name_or_path"]))
    return PeftModel.from_pretrained(base, folder).eval()


def chat_row(folder: Path, messages: list[dict[str, str]]) -> Row:
    """The template must write each turn alike whether or not it is the last, and end it with a token at which the model stops."""
    tokenizer, ends = AutoTokenizer.from_pretrained(folder), GenerationConfig.from_pretrained(folder).eos_token_id
    ids = tokenizer.apply_chat_template(messages, return_dict=False)
    labels = [IGNORE] * len(ids)
    for turn in (i for i, message in enumerate(messages) if message["role"] == "assistant"):
        first = len(tokenizer.apply_chat_template(messages[:turn], add_generation_prompt=True, return_dict=False))
        last = next((i for i in range(first, len(ids)) if ids[i] in torch.tensor(ends)), None)
        assert last is not None, "generation_config.json has no token that ends the assistant's turn"
        labels[first : last + 1] = ids[first : last + 1]
    return ids, labels


def read_rows(path: Path, folder: Path, seq: int, end: int) -> Iterator[Row]:
    text, file = path.read_text().rstrip("\n"), folder / "tokenizer.json"
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(file)) if file.exists() else None
    if not text.startswith("{"):
        assert tokenizer, "plain text needs a tokenizer.json"
        begin, ids = tokenizer.encode(""), tokenizer.encode(text, add_special_tokens=False)
        for first in range(0, len(ids), seq - len(begin)):
            row = (begin + ids[first : first + seq])[:seq]
            yield row, row
        return
    for record in map(json.loads, text.split("\n")):
        if "input_ids" in record:
            yield record["input_ids"], record.get("labels", record["input_ids"])
            continue
        assert tokenizer, "text needs a tokenizer.json"
        if "messages" in record:
            yield chat_row(folder, record["messages"])
        else:
            row = [*tokenizer.encode(record["text"]), end]
            yield row, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tolerance", type=float, default=1e-5, help="relative; a run in bf16 needs about 1e-2")
    args = parser.parse_args()
    state = json.loads((args.folder / "training_state/state.json").read_text())
    reported = state["history"]["validation"]
    if (reported["steps"] or [None])[-1] != state["step"]:
        sys.exit("the saved step has no validation loss: train with --validation FILE")

    model, seq = load(args.folder), int(state["flags"]["seq"])
    end = torch.tensor(getattr(model, "config").eos_token_id).flatten().tolist()[0]
    total, tokens = 0.0, 0
    for ids, labels in read_rows(Path(state["flags"]["validation"]), args.folder, seq, end):
        targets = torch.tensor(labels[1:seq], dtype=torch.long)
        with torch.no_grad():
            logits = model(input_ids=torch.tensor([ids[:seq]])).logits[0, :-1]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum", ignore_index=IGNORE).item()
        tokens += int((targets != IGNORE).sum())

    first, ours, theirs = reported["values"][0], reported["values"][-1], total / tokens
    print(f"validation loss {first:.6f} before training and {ours:.6f} after; {type(model).__name__} has {theirs:.6f} on {tokens} tokens")
    sys.exit(not abs(ours - theirs) <= args.tolerance * theirs)


main()
