"""Writes small tokenizers in each layout that we read, and Hugging Face's ids and texts for them.

    python make.py [FOLDER [RANDOM_CASES]]

It needs the `tokenizers` package. The tests read another FOLDER if GOCOMPILE_TOKENIZERS names it.
"""

import json
import random
import sys
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

HERE = Path(__file__).parent
CORPUS = [(HERE / "../../train/presets/text.txt").read_text(), "aaaaaaaa    \n\n\n 日本語 été 1234 " * 20]
ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = ENDINGS + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
LLAMA4 = (
    f"{LEAD}{UPPER}*{LOWER}+{ENDINGS}?|{LEAD}{UPPER}+{LOWER}*{ENDINGS}?|"
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|"
    + SPACES
)
QWEN = LLAMA3.replace("{1,3}", "")
QWEN_MARKS = QWEN.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|""" + SPACES,
]
PARTS = [
    *"a aaa the The THE camelCase 's 'LL 'ſ 7 12345 ½ ٣ . ... / é e\u0301 ǅ 日本 語 👩‍🔬 ▁ \0 \ufeff <s> </s> <| <pad> <mask>".split(),
    *["<|eot_id|>", "<|eot|>", " ", " ", "   ", "\n", "\n\n", "\r\n", "\t", "\x0b", "\x1c", "\x85", "\xa0", "\u2028", "\u3000"],
]


def byte_level(split: list[pre_tokenizers.PreTokenizer], special: list[str]) -> Tokenizer:
    t = Tokenizer(models.BPE(ignore_merges=len(special) > 2))
    t.pre_tokenizer, t.decoder = pre_tokenizers.Sequence(split), decoders.ByteLevel()
    t.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()))
    t.add_special_tokens(special)
    t.post_processor = processors.TemplateProcessing(f"{special[0]} $A", special_tokens=[(special[0], t.token_to_id(special[0]))])
    return t


def llama(pattern: str, markers: str) -> Tokenizer:
    split = [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    return byte_level(split, [f"<|{name}|>" for name in ["begin_of_text", "end_of_text", *markers.split()]])


def splits(patterns: list[str], normalizer: normalizers.Normalizer) -> Tokenizer:
    stages = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    t = byte_level([*stages, pre_tokenizers.ByteLevel(False, use_regex=False)], ["<s>", "</s>"])
    t.normalizer, t.post_processor = normalizer, processors.ByteLevel()
    return t


def gemma(normalizer: normalizers.Normalizer) -> Tokenizer:
    t = sentence_piece(pre_tokenizers.Split(" ", "merged_with_previous"), fallback=True, normalized=False)
    t.normalizer = normalizer
    t.add_tokens([AddedToken(s, normalized=False) for s in ["\n", "\n\n", "▁▁"]])
    t.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return t


def phi() -> Tokenizer:
    t = sentence_piece(None, fallback=True, normalized=False)
    t.add_special_tokens([AddedToken("<|eot|>", rstrip=True, normalized=False)])
    return t


def sentence_piece(metaspace: pre_tokenizers.PreTokenizer | None, fallback: bool, normalized: bool) -> Tokenizer:
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    learner.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=150))
    learned = json.loads(learner.to_str())["model"]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256 * fallback)), *learned["vocab"], "▁▁"]
    merges = [*map(tuple, learned["merges"]), ("▁", "▁")]
    t = Tokenizer(models.BPE({s: i for i, s in enumerate(tokens)}, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=fallback))
    if metaspace:
        t.pre_tokenizer = metaspace
    else:
        t.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    t.add_special_tokens([AddedToken(s, normalized=normalized) for s in tokens[:3]])
    t.add_tokens([AddedToken("<mask>", lstrip=True, rstrip=True, normalized=False)])
    t.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    t.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)])
    return t


def main() -> None:
    folder, count = Path(sys.argv[1]) if sys.argv[1:] else HERE, int(sys.argv[2]) if sys.argv[2:] else 40
    layouts = {
        "llama3": llama(LLAMA3, "start_header_id end_header_id eot_id"),
        "llama4": llama(LLAMA4, "header_start header_end eot"),
        "gpt2": byte_level([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(True)], ["<s>", "</s>"]),
        "llama2": sentence_piece(None, fallback=True, normalized=False),
        "metaspace": sentence_piece(pre_tokenizers.Metaspace(prepend_scheme="first", split=False), fallback=True, normalized=False),
        "unknowns": sentence_piece(pre_tokenizers.Metaspace(), fallback=False, normalized=True),
        "qwen3": splits([QWEN], normalizers.NFC()),
        "qwen3.5": splits([QWEN_MARKS], normalizers.NFC()),
        "deepseek3": splits(DEEPSEEK, normalizers.Sequence([])),
        "gemma3": gemma(normalizers.Replace(" ", "▁")),
        "spaces": gemma(normalizers.NFKC()),
        "phi3": phi(),
    }
    for name, t in layouts.items():
        draw = random.Random(name)
        texts = ["", *("".join(draw.choices(PARTS, k=draw.randint(1, 12))) for _ in range(count))]
        cases = [{"text": text, "ids": (ids := t.encode(text).ids), "decoded": t.decode(ids)} for text in texts]
        (folder / f"{name}.json").write_text(t.to_str())
        (folder / f"{name}.cases.jsonl").write_text("".join(json.dumps(c, separators=(",", ":")) + "\n" for c in cases))


main()
