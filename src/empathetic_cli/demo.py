"""`empathetic demo`: the web page."""

import html
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from empathetic.hub.bundled import MODELS
from empathetic.models.messages import Message
from empathetic.models.reply_options import ALL, SAMPLE
from empathetic.models.replying import Replier

from .opening import open_replier

try:
    import gradio as gr
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("The page needs the demo extra: pip install 'empathetic[demo]'") from error

NOTICE = "A small research model. It is **no counsellor**, and its crisis guard can miss."
CSS = """
#replies { display: grid; grid-template-columns: repeat(3, 1fr); }
#replies button { white-space: pre-line; font-weight: normal; height: 100%; }
"""


def streamed(replier: Replier, messages: list[Message], **options: Any) -> Iterator[dict[str, Any]]:
    """The text as it grows, and last the whole result."""
    texts: SimpleQueue[str | None] = SimpleQueue()
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(replier, messages, on_text=texts.put, probabilities=True, **options)
        reply.add_done_callback(lambda _: texts.put(None))
        yield from ({"generated_text": text} for text in iter(texts.get, None))
        yield from reply.result()


def with_reply(messages: list[Message], text: str) -> list[Message]:
    return [*messages, {"role": "assistant", "content": text}]


def as_text(messages: list[Message]) -> list[Message]:
    """Even with Markdown off, the chat shows a message as HTML."""
    return [turn | {"content": html.escape(turn["content"])} for turn in messages]


def build_page(names: Sequence[str]) -> gr.Blocks:
    opened: Callable[[str], Replier] = cache(open_replier)
    first = opened(names[0]).model.intents

    def replier_for(name: str) -> Replier:
        try:
            return opened(name)
        except (OSError, ValueError) as error:
            raise gr.Error(str(error), print_exception=False) from error

    with gr.Blocks(title="empathetic", analytics_enabled=False) as page:
        history, offered = gr.State([]), gr.State([])  # each visitor has their own
        gr.Markdown(f"# empathetic\n{NOTICE}")
        with gr.Row():
            with gr.Column(scale=3):
                chat = gr.Chatbot(
                    label="Conversation", render_markdown=False, latex_delimiters=[], buttons=[], height=300
                )
                box = gr.Textbox(label="Message", placeholder="What happened today?", submit_btn=True, autofocus=True)
                with gr.Row():
                    model = gr.Dropdown(list(names), value=names[0], label="Model")
                    intent = gr.Dropdown([SAMPLE, *first], value=SAMPLE, label="Intent", interactive=bool(first))
                    reset = gr.Button("Start again")
            with gr.Column(scale=1):
                emotions = gr.Label(label="Emotion", num_top_classes=3, show_heading=False)
                intents = gr.Label(label="Intent probabilities", show_heading=False)

        def continue_with(text: str, messages: list[Message]) -> dict[Any, Any]:
            messages = with_reply(messages[:-1], text)
            return {history: messages, chat: as_text(messages)}

        @gr.render(inputs=offered)
        def show_all(results: list[dict[str, Any]]) -> None:
            if results:
                gr.Markdown("Every intent's reply. Choose one to continue with it.")
            with gr.Row(elem_id="replies"):
                for result in results:
                    text = result["generated_text"]
                    gr.Button(f"{result['intent']} · {result['intent_probability']:.0%}\n{text}", size="md").click(
                        partial(continue_with, text), history, [history, chat]
                    )

        def send(text: str, messages: list[Message], name: str, wanted: str) -> Iterator[dict[Any, Any]]:
            replier, messages = replier_for(name), [*messages, {"role": "user", "content": text}]
            steers = bool(replier.model.intents)
            try:
                for result in streamed(replier, messages, intent=wanted if steers else None):
                    yield {box: "", chat: as_text(with_reply(messages, result["generated_text"]))}
            except ValueError as error:
                raise gr.Error(str(error), print_exception=False) from error
            yield {
                history: with_reply(messages, result["generated_text"]),
                emotions: result.get("emotion_probabilities") or None,
                intents: result.get("intent_probabilities") or None,
                offered: [],
            }
            if steers and not result["safety"]:
                yield {offered: replier(messages, intent=ALL)}

        def choose_model(name: str) -> gr.Dropdown:
            known = replier_for(name).model.intents
            return gr.Dropdown([SAMPLE, *known], value=SAMPLE, interactive=bool(known))

        shown = [history, offered, chat, emotions, intents]
        box.submit(send, [box, history, model, intent], [box, *shown], show_progress="hidden")
        model.change(choose_model, model, intent)
        gr.on([reset.click, chat.clear], lambda: ([], [], [], None, None), outputs=shown)
    return page


def run(args: Namespace) -> None:
    page = build_page(args.model or MODELS)
    page.launch(
        server_name="127.0.0.1",
        server_port=args.port,
        share=False,
        css=CSS,
        footer_links=[],
        theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
    )
