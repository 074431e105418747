<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="app_name">Lapilli</string>
    <string name="pick">Pick a model</string>
    <string name="download">Download</string>
    <string name="download_title">The address of a GGUF file</string>
    <string name="check">Check</string>
    <string name="message_hint">Message</string>
    <string name="send">Send</string>
    <string name="stop">Stop</string>
    <string name="run">Run</string>
    <string name="share">Share</string>
    <string name="report_hint">Checks every kernel on the CPU and the GPU. With a model loaded, it also verifies and times that model on each. It takes some minutes.</string>
    <string name="default_model" translatable="false">https://huggingface.co/HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/resolve/main/smollm2-360m-instruct-q8_0.gguf</string>
</resources>
