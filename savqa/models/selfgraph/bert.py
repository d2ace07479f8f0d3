"""A pretrained BERT as a stage, so that workers need no network, and its word pieces."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from savqa.config import SelfGraph
from savqa.data.hub import fetch
from savqa.data.stage import stage
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.files import file_digest, read_json
from savqa.task import WEIGHTS, write_tensors


def fetch_bert(store: Store, config: SelfGraph) -> Path:
    def build(folder: Path) -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()  # It would list the pre-training heads that are left out.
        source = fetch(config.bert)
        try:
            shape = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
            if shape.model_type != "bert":
                raise ValueError(f"it is a {shape.model_type}, not a BERT.")
            shape.num_hidden_layers = min(shape.num_hidden_layers, config.bert_layers)
            options = {"config": shape, "use_safetensors": True, "add_pooling_layer": False}
            model: Any = transformers.BertModel.from_pretrained(source, attn_implementation="sdpa", **options)
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {config.bert}: {str(error).splitlines()[0]}") from None
        shape.save_pretrained(folder)
        write_tensors(folder / WEIGHTS, model.state_dict())
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))

    local = [file_digest(path) for path in sorted(Path(config.bert).glob("[!.]*")) if path.is_file()]
    return stage(store, "bert", [local or config.bert, config.bert_layers], build)


class WordPieces:
    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.limit = read_json(folder / "config.json")["max_position_embeddings"]

    def label(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def question(self, words: Iterable[str]) -> list[int]:
        text = " ".join(words).replace(" n't", "n't")  # spaCy splits there, and BERT does not.
        if len(pieces := self.tokenizer.encode(text).ids) > self.limit:
            raise InputError(f"The question {text[:60]!r}... has {len(pieces)} word pieces; BERT takes {self.limit}.")
        return pieces
