"""PaddleNLP: transformers with their own losses, and generation with its cache."""

from paddlenlp import transformers as T
from paddlenlp.peft import LoRAConfig, LoRAModel
from paddlenlp.trainer import Trainer, TrainingArguments
from subjects import MODELS, Feed, Subject, integers, program, settled

import paddle

SEARCHES = {
    "greedy search": {"decode_strategy": "greedy_search", "repetition_penalty": 1.3, "min_length": 3},
    "beam search": {"decode_strategy": "beam_search", "num_beams": 3, "length_penalty": 0.6, "num_return_sequences": 2},
    "sampling the likeliest": {"decode_strategy": "sampling", "top_k": 1, "top_p": 0.9, "temperature": 0.7},
}


def sizes(large):
    """The configurations have several names for each size, and take those of the others without complaint."""
    width, layers, heads, words = (512, 4, 8, 8000) if large else (64, 2, 4, 200)
    names = {
        width: "hidden_size d_model embedding_size n_embd word_embed_proj_dim",
        layers: "num_hidden_layers num_layers num_decoder_layers num_encoder_layers encoder_layers decoder_layers "
        "n_layer",
        heads: "num_attention_heads num_heads encoder_attention_heads decoder_attention_heads n_head",
        4 * width: "intermediate_size d_ff d_inner ffn_hidden_size encoder_ffn_dim decoder_ffn_dim",
        width // heads: "kv_channels",
        words: "vocab_size padded_vocab_size",
        0.0: "hidden_dropout_prob attention_probs_dropout_prob dropout dropout_rate attention_dropout "
        "activation_dropout",
    }
    return {name: size for size, text in names.items() for name in text.split()}


class Logits(paddle.nn.Layer):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, arguments):
        return self.net(**arguments, return_dict=True)["logits"]


def transformer(kind, options):
    def build(large):
        batch, length = (4, 128) if large else (2, 16)
        config = kind.config_class(**sizes(large) | options | {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2})
        ids, labels = (integers(name, 3, 200, batch, length) for name in ("ids", "labels"))
        feeds, uses = {"input_ids": Feed(ids, 0, 1)}, {}
        if "Classification" in kind.__name__:
            labels = labels % 2 if "Token" in kind.__name__ else labels[:, 0] % 2
        if "Conditional" in kind.__name__:
            feeds["decoder_input_ids"] = Feed(labels[:, :5], 0, 1)
        if "Conditional" in kind.__name__ or "Causal" in kind.__name__:
            prompt = {"input_ids": ids[:, :6], "attention_mask": paddle.ones([batch, 6], "int64"), "use_cache": True}
            uses = {
                name: lambda net, search=search: net.generate(**prompt, max_length=6, **search)
                for name, search in SEARCHES.items()
            }
        else:
            ids[1, -4:] = 0
        loss = lambda net: net(ids, labels=labels, return_dict=True)["loss"]  # noqa: E731
        return Subject(kind(config), loss, [feeds], "AdamW", Logits, uses)

    return build


TRANSFORMERS = {
    "bert": (T.BertForSequenceClassification, {}),
    "ernie": (T.ErnieForMaskedLM, {}),
    "gpt": (T.GPTForCausalLM, {}),
    "llama": (T.LlamaForCausalLM, {"num_key_value_heads": 2}),
    "t5": (T.T5ForConditionalGeneration, {"d_kv": 16, "decoder_start_token_id": 0}),
    "bart": (T.BartForConditionalGeneration, {}),
    "bloom": (T.BloomForCausalLM, {}),
    "opt": (T.OPTForCausalLM, {}),
    "qwen": (T.QWenForCausalLM, {"seq_length": 256, "use_flash_attention": False}),
    "chatglm2": (T.ChatGLMv2ForCausalLM, {}),
    "gptj": (T.GPTJForCausalLM, {"rotary_dim": 8}),
    "roformer": (T.RoFormerForTokenClassification, {}),
    "deberta": (T.DebertaV2ForSequenceClassification, {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "convbert": (T.ConvBertForSequenceClassification, {}),
}
MODELS.update({name: transformer(*row) for name, row in TRANSFORMERS.items()})


def trained(layer):
    ids = integers("ids", 3, 200, 16, 12).numpy()
    examples = [{"input_ids": row, "labels": row} for row in ids]
    schedule = {"learning_rate": 1e-3, "warmup_steps": 1, "lr_scheduler_type": "cosine", "weight_decay": 0.1}
    batches = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_steps": 4, "save_steps": 2}
    arguments = TrainingArguments("out", device="cpu", report_to=["none"], **schedule, **batches)
    trainer = Trainer(layer, args=arguments, train_dataset=examples, eval_dataset=examples)
    loss = trainer.train().training_loss
    return loss, trainer.train("out/checkpoint-2").training_loss, trainer.evaluate()["eval_loss"]


@program
def trainer():
    """With accumulation, clipping, a schedule, checkpoints and resuming."""
    return trained(
        settled(MODELS["ernie"](False).layer),
    )


@program
def lora_with_recompute():
    layer = settled(MODELS["llama"](False).layer)
    layer.recompute_enable()
    layer = LoRAModel(layer, LoRAConfig(target_modules=[".*q_proj.*", ".*v_proj.*"], r=4))
    layer.mark_only_lora_as_trainable()
    return trained(settled(layer))


@program
def saved_and_reloaded():
    layer, ids = settled(MODELS["bert"](False).layer), integers("ids", 3, 200, 2, 9)
    layer.save_pretrained("whole")
    layer.save_pretrained("shards", max_shard_size="100KB", safe_serialization=True)
    loaded = [type(layer).from_pretrained(folder) for folder in ("whole", "shards")]
    return [net(ids) for net in loaded]
