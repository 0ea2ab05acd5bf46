"""Find a model by name, and wrap its tokenizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tokenizers
import transformers

from critswarm.errors import UserError
from critswarm.tokens import ChatFrame, Tokens

NANO = Path(__file__).parents[1] / "nano" / "model"


def locate(name: str) -> str:
    return str(NANO) if name == "nano" else name


@contextmanager
def loading(setting: str, name: str) -> Iterator[None]:
    """Turn a failure to load a model into a message that names the setting."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{setting} = {name} is neither a model folder nor a model that Hugging Face serves: {cause}"
        ) from error


def load_tokenizer(name: str) -> "ChatTokenizer":
    with loading("model.name", name):
        return ChatTokenizer(
            transformers.AutoTokenizer.from_pretrained(locate(name), trust_remote_code=False)
        )


class ChatTokenizer:
    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UserError("the model has no fast tokenizer (tokenizer.json)")
        self._text = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._text.no_padding()
        self._text.no_truncation()
        self._text.encode_special_tokens = True
        self.frame = _frame(tokenizer)
        ids = sorted(self._text.get_vocab().values())
        pieces = self._text.decode_batch([[token] for token in ids])
        special = {token for token, added in self._text.get_added_tokens_decoder().items() if added.special}
        self.line_ends = frozenset(
            special | {t for t, piece in zip(ids, pieces, strict=True) if "\n" in piece}
        )

    def encode(self, text: str) -> Tokens:
        return tuple(self._text.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._text.decode(list(tokens)))


def _frame(tokenizer: Any) -> ChatFrame:
    """Render a dummy conversation once and keep what the template put between the messages."""
    if tokenizer.chat_template:
        mark = "\ue000"
        chat = [{"role": role, "content": mark} for role in ("user", "assistant", "user")]
        parts = tokenizer.apply_chat_template(chat, tokenize=False).split(mark)[:3]
    else:
        parts = [tokenizer.bos_token or "", "Agent: ", "\n"]
    return ChatFrame(*(tuple(tokenizer.encode(part, add_special_tokens=False)) for part in parts))
