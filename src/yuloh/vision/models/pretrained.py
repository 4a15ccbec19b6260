"""What happens when a model is asked for its published weights."""


def refuse_pretrained(pretrained: bool, architecture: str) -> None:
    if pretrained:
        raise NotImplementedError(
            f"{architecture}(pretrained=True) would download weights, which Yuloh does not do. Build the model without "
            f"that argument, then load Paddle's file: model.set_state_dict(paddle.load('{architecture}.pdparams'))"
        )
