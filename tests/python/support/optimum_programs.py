"""The tiny Llama of llama_programs.py, exported by optimum-executorch, in folders like those.

That exporter needs an older transformers, so it is installed into the cache, apart from the other packages.
"""

import os
import shutil
import subprocess
import sys

from llama_programs import CONTEXT, SHAPE
from prerequisites import missing
from programs import cached

PACKAGES = ["optimum-executorch==1.1.0", "optimum==2.0.0", "transformers==5.0.0rc1", "accelerate==1.12.0"]
PACKAGES += ["huggingface_hub==1.2.3", "tokenizers==0.22.1", "httpx==0.28.1", "httpcore==1.0.9"]
OPTIONS = {
    "optimum": {},
    "optimum-custom": {"use_custom_sdpa": True, "use_custom_kv_cache": True},
    "optimum-static": {"disable_dynamic_shapes": True},
}
EXPORT = """
from optimum.exporters.executorch import main_export
main_export({source!r}, "text-generation", "xnnpack", {folder!r}, max_seq_len={context}, **{options!r})
"""


def install(folder, packages):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, *packages]
    if subprocess.run(command, check=False).returncode:
        missing("cannot install optimum-executorch")


def write_optimum_llama(folder, options):
    from tiny_models import tiny_model

    source = tiny_model(**SHAPE).write_hugging_face(folder / "checkpoint")
    script = EXPORT.format(source=str(source), folder=str(folder), context=CONTEXT, options=options)
    environment = {**os.environ, "PYTHONPATH": str(cached("optimum", install, PACKAGES))}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    shutil.rmtree(source)


def optimum_llama(name):
    return cached(f"llama-{name}", write_optimum_llama, OPTIONS[name])


if __name__ == "__main__":
    for wanted in sys.argv[1:] or OPTIONS:
        print(wanted, optimum_llama(wanted), flush=True)
